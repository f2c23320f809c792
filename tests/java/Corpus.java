import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;

/** Services that leak and services that don't: `Corpus NAME REQUESTS`, with so many requests every 10 ms. */
public class Corpus {
    static class Receipt { long a, b, c, d, e, f, g, h, i, j, k, l; String number; }
    static class Session { long a, b, c, d, e, f, g, h; final byte[] state = new byte[200]; }
    static class Value { long a, b, c, d; final String text; Value(int key) { text = "value " + key; } }
    static class Row { long a, b, c, d, e, f, g, h, i, j; }
    static class Widget {
        final long[] pixels = new long[24];
        class Listener implements Runnable { public void run() { pixels[0]++; } }
    }

    static final Random random = new Random(1);
    static final List<Object> kept = new ArrayList<>();
    static final ArrayDeque<Session> sessions = new ArrayDeque<>();
    static final Map<Integer, Value> cache = new LinkedHashMap<Integer, Value>(16, 0.75f, true) {
        @Override protected boolean removeEldestEntry(Map.Entry<Integer, Value> eldest) { return size() > 150_000; }
    };
    static Row[] table;
    static volatile Object sink;

    public static void main(String[] args) throws Exception {
        String name = args[0];
        int requests = Integer.parseInt(args[1]);
        if (name.startsWith("big")) {
            table = new Row[14_000_000];
            for (int at = 0; at < table.length; at++) table[at] = new Row();
        }
        if (name.equals("big-turnover")) sessions(1_000_000, 1_000_000);
        System.out.println("ready");
        for (long beat = 1; ; beat++) {
            long began = System.nanoTime();
            for (int request = 0; request < requests; request++) serve();
            act(name, beat);
            Thread.sleep(Math.max(0, 10 - (System.nanoTime() - began) / 1_000_000));
        }
    }

    /** About 2.5 kB of garbage. */
    static void serve() {
        Map<String, String> headers = new HashMap<>();
        for (int count = 0; count < 5; count++) headers.put("name" + count, Long.toString(random.nextLong()));
        sink = headers;
        sink = new byte[500 + random.nextInt(2000)];
    }

    static void act(String name, long beat) {
        switch (name) {
            case "fast-leak": receipts(100); sessions(150, 30_000); break;
            case "slow-leak": receipts(3); sessions(5, 1_000); break;
            case "bursty-leak": if (beat % 250 == 0) receipts(15_000); sessions(100, 20_000); break;
            case "churn-leak": receipts(300); sessions(300, 30_000); break;
            case "big-leak": receipts(300); sessions(300, 100_000); break;
            case "listener-leak":
                for (int count = 0; count < 30; count++) kept.add(new Widget().new Listener());
                sessions(100, 20_000);
                break;
            case "cache":
                for (int count = 0; count < 400; count++) cache.computeIfAbsent(random.nextInt(250_000), Value::new);
                sessions(150, 20_000);
                break;
            case "table":
                if (beat <= 400) for (int count = 0; count < 1000; count++) kept.add(new Row());
                sessions(150, 20_000);
                break;
            case "saw-tooth": sessions(400, 60_000); break;
            case "native-leak": if (beat % 4 == 0) kept.add(java.nio.ByteBuffer.allocateDirect(256 << 10)); break;
            case "even-fill": sessions(100, 200_000); if (beat % 300 == 0) System.gc(); break;
            case "big-turnover": sessions(600, 1_000_000); break;
            case "batch":
                if (beat % 700 == 0) kept.clear();
                for (int count = 0; count < 700; count++) kept.add(new Row());
                break;
            default: throw new IllegalArgumentException(name);
        }
    }

    static void receipts(int count) {
        for (; count > 0; count--) {
            Receipt receipt = new Receipt();
            receipt.number = Integer.toString(kept.size());
            kept.add(receipt);
        }
    }

    /** Sessions live until `limit` newer ones have come, so most die in the old space. */
    static void sessions(int count, int limit) {
        for (; count > 0; count--) {
            sessions.add(new Session());
            if (sessions.size() > limit) sessions.poll();
        }
    }
}
