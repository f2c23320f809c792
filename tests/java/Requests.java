import java.util.Scanner;

/**
 * Serves requests that each make 400 small objects, of which 25 stay, and then two arrays that are too large for a
 * TLAB. A line of input gives the number of requests, and ends with a full collection.
 */
public class Requests {
    static class Body {}
    static class Scrap { long a, b, c, d, e, f; }
    static class Entry { Entry earlier; long a, b, c, d, e, f; }

    static Entry entries;
    static volatile Object sink;

    public static void main(String[] args) throws Exception {
        Scanner input = new Scanner(System.in);
        System.out.println("ready");
        while (input.hasNextInt()) {
            for (int left = input.nextInt(); left > 0; left--) {
                serve();
                if (left % 4 == 0) Thread.sleep(1);
            }
            System.gc();
            System.out.println("done");
        }
    }

    static void serve() {
        for (int count = 0; count < 25; count++) {
            Entry entry = new Entry();
            entry.earlier = entries;
            entries = entry;
        }
        for (int count = 0; count < 375; count++) sink = new Scrap();
        sink = new Body[15_000];
        sink = new Body[15_000];
    }
}
