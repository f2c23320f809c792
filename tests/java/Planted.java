import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.util.ArrayDeque;
import java.util.List;

/** Allocates known amounts of known classes. It does what each line of input says, then prints "done". */
public class Planted {
    // With compressed pointers each of these takes 16 bytes, and 8 for each long.
    static class Early { Early next; long a, b, c, d; }
    static class Kept { Kept next; long a, b, c, d, e, f; }
    static class Brief { Brief next; long a, b; }
    static class Rare { Rare next; long a, b, c, d, e, f, g, h, i, j; }
    static class Held { Held next; long a, b, c, d, e, f; }
    static class Large {}

    static Early early;
    static Kept kept;
    static Rare rare;
    static Held held;
    static Large[] large;
    static volatile Object sink;
    static List<GarbageCollectorMXBean> collectors;

    public static void main(String[] args) throws Exception {
        for (int count = args.length > 0 ? Integer.parseInt(args[0]) : 0; count > 0; count--) {
            Early next = early;
            early = new Early();
            early.next = next;
        }
        collectors = ManagementFactory.getGarbageCollectorMXBeans();
        System.out.println("ready");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; System.out.println("done")) {
            switch (line) {
                case "gc": System.gc(); break;
                case "promote": promote(); break;
                case "plant": plant(); break;
                case "halve": halveEarly(); break;
                case "hold": holdThroughThree(); break;
                case "huge": churnHugeArrays(); break;
                case "serve": serve(); break;
                default: break;
            }
        }
    }

    /** Objects that die in the old space, which calls for concurrent cycles and mixed collections. */
    static void promote() throws Exception {
        ArrayDeque<byte[]> window = new ArrayDeque<>();
        Object[] lasting = new Object[4000];
        for (int count = 0; count < 700_000; count++) {
            window.add(new byte[1000]);
            if (window.size() > 40_000) lasting[count / 20 % lasting.length] = window.poll();
            if (count % 1000 == 0) Thread.sleep(8);
        }
    }

    /** 4,000,000 Kept, of which every second stays; 8,000,000 Brief; 80,000 Rare, which all stay; and
     *  400 arrays of 100,016 bytes, of which the last stays. */
    static void plant() throws Exception {
        for (int count = 0; count < 4_000_000; count++) {
            Kept made = new Kept();
            sink = made;
            if (count % 2 == 0) { made.next = kept; kept = made; }
            sink = new Brief();
            sink = new Brief();
            if (count % 50 == 0) { Rare next = rare; rare = new Rare(); rare.next = next; }
            if (count % 10_000 == 0) large = new Large[25_000];
            if (count % 5000 == 0) Thread.sleep(10);
        }
        sink = null;
    }

    static void halveEarly() {
        for (Early at = early; at != null && at.next != null; at = at.next) at.next = at.next.next;
    }

    static void holdThroughThree() throws Exception {
        for (int round = 0; round < 8; round++) {
            awaitCollection();
            for (int count = 0; count < 15_000; count++) { Held next = held; held = new Held(); held.next = next; }
            for (int collection = 0; collection < 3; collection++) awaitCollection();
            held = null;
        }
        awaitCollection();
    }

    static void awaitCollection() throws Exception {
        for (long seen = collections(); collections() == seen; Thread.sleep(2)) {
            for (int count = 0; count < 400; count++) sink = new byte[1000];
        }
    }

    static long collections() {
        return collectors.stream().mapToLong(GarbageCollectorMXBean::getCollectionCount).sum();
    }

    /** G1 frees each of these at the next young collection, unless something holds it back. */
    static void churnHugeArrays() throws Exception {
        for (int count = 0; count < 600; count++) {
            sink = new byte[(4 << 20) - 100];
            for (int small = 0; small < 500; small++) sink = new byte[1000];
            Thread.sleep(1);
        }
    }

    /** Goes on allocating in the background. */
    static void serve() {
        Thread server = new Thread(() -> {
            for (int count = 0; ; count++) {
                sink = new Brief();
                if (count % 200 == 0) { Kept next = kept; kept = new Kept(); kept.next = next; }
                if (count % 2_000_000 == 0) kept = null;
                if (count % 10_000 == 0) java.util.concurrent.locks.LockSupport.parkNanos(5_000_000);
            }
        });
        server.setDaemon(true);
        server.start();
    }
}
