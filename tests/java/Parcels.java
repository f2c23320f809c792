import java.util.Scanner;

/**
 * Large arrays between as many bytes of small objects, a fifth of which leak. A line of input gives the number of
 * arrays and the bytes of each, and ends with a full collection.
 */
public class Parcels {
    static class Parcel {}
    static class Label { long a, b, c, d, e, f; }
    static class Receipt { Receipt earlier; long a, b, c, d, e, f; }

    static Receipt receipts;
    public static volatile Object sink;

    public static void main(String[] args) throws Exception {
        Scanner input = new Scanner(System.in);
        System.out.println("ready");
        while (input.hasNext()) {
            int parcels = input.nextInt(), bytes = input.nextInt();
            for (int parcel = 0; parcel < parcels; parcel++) {
                sink = new Parcel[bytes / 4];
                for (int count = 0; count < bytes / 64; count++) {
                    if (count % 5 == 0) keep(new Receipt());
                    else sink = new Label();
                }
                if (parcel % 4 == 0) Thread.sleep(1);
            }
            System.gc();
            System.out.println("done");
        }
    }

    static void keep(Receipt receipt) {
        receipt.earlier = receipts;
        receipts = receipt;
    }
}
