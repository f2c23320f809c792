import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;

/** Leaks receipts, beside requests that die young and sessions that die in the old space. */
public class Receipts {
    static class Receipt { long a, b, c, d, e, f, g, h, i, j, k, l; String number; }
    static class Session { long a, b, c, d, e, f, g, h; final byte[] state = new byte[200]; }

    static final Random random = new Random(1);
    static final List<Object> kept = new ArrayList<>();
    static final ArrayDeque<Session> sessions = new ArrayDeque<>();
    static volatile Object sink;

    public static void main(String[] args) throws Exception {
        System.out.println("ready");
        while (true) {
            long began = System.nanoTime();
            for (int request = 0; request < 200; request++) serve();
            for (int count = 0; count < 100; count++) {
                Receipt receipt = new Receipt();
                receipt.number = Integer.toString(kept.size());
                kept.add(receipt);
            }
            for (int count = 0; count < 150; count++) {
                sessions.add(new Session());
                if (sessions.size() > 30_000) sessions.poll();
            }
            Thread.sleep(Math.max(0, 10 - (System.nanoTime() - began) / 1_000_000));
        }
    }

    /** This makes about 2.5 kB of garbage. */
    static void serve() {
        Map<String, String> headers = new HashMap<>();
        for (int count = 0; count < 5; count++) headers.put("name" + count, Long.toString(random.nextLong()));
        sink = headers;
        sink = new byte[500 + random.nextInt(2000)];
    }
}
