import java.util.ArrayList;
import java.util.List;
import java.util.Scanner;

/** Allocates known amounts at four lines. `tests/e2e/sites.rs` says what each request does. */
public class Hotspots {
    static final List<Object> KEPT = new ArrayList<>(), AGED = new ArrayList<>();
    static volatile Object sink;

    static class Aged { long a, b, c, d, e, f, g, h, i, j, k, l, m, n; }

    static void hot() { sink = new byte[1008]; }

    static void warm() { sink = new byte[1008]; }

    static void kept() { KEPT.add(new byte[1008]); }

    static void aged() { AGED.add(new Aged()); }

    public static void main(String[] args) throws Exception {
        System.out.println("ready");
        for (Scanner input = new Scanner(System.in); input.hasNextLine(); System.out.println("done")) {
            String request = input.nextLine();
            for (int step = 0; request.equals("work") && step < 40_000; step++) {
                for (int count = 0; count < 9; count++) hot();
                for (int count = 0; count < 3; count++) warm();
                for (int count = 0; count < 8; count++) aged();
                kept();
                if (step % 20 == 0) Thread.sleep(1);
            }
            if (request.equals("drop")) AGED.clear();
            System.gc();
        }
    }
}
