import java.lang.ref.SoftReference;
import java.lang.ref.WeakReference;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Scanner;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.locks.LockSupport;

/**
 * Plants holders of known sizes beside a harmless catalogue: `Holders PRODUCTS`. Each line of input
 * starts a kind of work, and is answered with "done".
 */
public class Holders {
    /** One block takes 100,000 bytes and a header. */
    static final int BLOCK = 100_000;
    static final int QUEUED = 20_000;

    static final class Product {
        final String title;
        final byte[] picture = new byte[200];

        Product(long id) {
            title = "A fine product with number " + id;
        }
    }

    static final class Job {}

    static final class Store {
        final List<byte[]> blocks = blocks(30);
    }

    static final class Branch {
        Branch parent;
        final List<Branch> children = new ArrayList<>();
        final byte[] data = new byte[BLOCK];
    }

    /** Another loader loads this class a second time, and only a shutdown hook keeps that copy. */
    public static final class Plugin implements Runnable {
        static final List<byte[]> STATE = new ArrayList<>();

        public Plugin() {
            while (STATE.size() < 60) STATE.add(new byte[BLOCK]);
        }

        public void run() {}
    }

    static final class ResponseCache {
        static final Map<String, byte[]> BY_URL = new ConcurrentHashMap<>();
    }

    static final Map<Long, Product> CATALOG = new HashMap<>();
    static final Map<Integer, byte[]> RECENT = new LinkedHashMap<>();
    static final BlockingQueue<Job> JOBS = new LinkedBlockingQueue<>();
    static final ThreadLocal<List<byte[]>> TRAIL = ThreadLocal.withInitial(ArrayList::new);
    static final Branch TREE = new Branch();
    static SoftReference<List<byte[]>> SOFT;
    static Store primary = new Store();
    static Store backup = primary;
    static WeakReference<List<byte[]>> weak;
    static volatile Object sink;

    static List<byte[]> blocks(int count) {
        List<byte[]> blocks = new ArrayList<>();
        while (blocks.size() < count) blocks.add(new byte[BLOCK]);
        return blocks;
    }

    static void start(String name, Runnable work) {
        Thread thread = new Thread(work, name);
        thread.setDaemon(true);
        thread.start();
    }

    /** A thread that has ended leaves no stale pointer on a stack. */
    static void inAnotherThread(Runnable work) throws Exception {
        Thread thread = new Thread(work);
        thread.start();
        thread.join();
    }

    /** Does the work this many times a second, and makes up for delays. */
    static void repeat(String name, int perSecond, Runnable work) {
        start(name, () -> {
            for (long due = System.nanoTime(); ; due += 1_000_000_000L / perSecond) {
                LockSupport.parkNanos(due - System.nanoTime());
                work.run();
            }
        });
    }

    static void plant(int products) throws Exception {
        for (long id = 0; id < products; id++) CATALOG.put(id, new Product(id));
        while (RECENT.size() < 20) RECENT.put(RECENT.size(), new byte[BLOCK]);
        while (JOBS.size() < QUEUED) JOBS.add(new Job());
        List<Branch> branches = new ArrayList<>();
        branches.add(TREE);
        while (branches.size() < 70) {
            Branch branch = new Branch();
            branch.parent = branches.get(branches.size() * 2 / 3);
            branch.parent.children.add(branch);
            branches.add(branch);
        }
        CountDownLatch planted = new CountDownLatch(6);
        for (int number = 1; number <= 5; number++) {
            start("worker-" + number, () -> {
                TRAIL.get().addAll(blocks(10));
                planted.countDown();
                while (true) LockSupport.park();
            });
        }
        start("importer", () -> {
            // A stale word on another stack can share one of these, which must stay within 1 %.
            List<byte[]> batch = blocks(160);
            planted.countDown();
            while (!batch.isEmpty()) LockSupport.park();
        });
        planted.await();
        inAnotherThread(() -> {
            // A stale word on a stack can take one piece from the soft reference, so the pieces are small.
            List<byte[]> pieces = new ArrayList<>();
            while (pieces.size() < 400) pieces.add(new byte[BLOCK / 10]);
            SOFT = new SoftReference<>(pieces);
        });
        loadPlugin();
    }

    static void loadPlugin() throws Exception {
        URL[] path = {Holders.class.getProtectionDomain().getCodeSource().getLocation()};
        Class<?> copy = new URLClassLoader(path, null).loadClass("Holders$Plugin");
        Runtime.getRuntime().addShutdownHook(new Thread((Runnable) copy.getConstructor().newInstance()));
    }

    static void remember(String url, String page) {
        ResponseCache.BY_URL.put(url + System.nanoTime(), page.getBytes(StandardCharsets.UTF_8));
    }

    /** Reflection lets this file compile for JDK 8. */
    static void parkVirtualThread() throws Exception {
        Runnable work = () -> {
            List<byte[]> batch = blocks(35);
            while (!batch.isEmpty()) LockSupport.park();
        };
        Thread thread = (Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, work);
        while (thread.getState() != Thread.State.WAITING) Thread.yield();
    }

    static void obey(String command, int products) throws Exception {
        Random random = new Random(1);
        String page = new String(new char[1500]).replace('\0', 'x');
        switch (command) {
            case "collect":
                System.gc();
                break;
            case "garbage":
                inAnotherThread(() -> weak = new WeakReference<>(blocks(90)));
                break;
            case "virtual":
                parkVirtualThread();
                break;
            case "serve":
                repeat("request", 200, () -> sink = new byte[60_000]);
                break;
            case "leak":
                repeat("request", 200, () -> remember("/product?t=", page));
                break;
            case "step":
                for (int count = 0; count < 4000; count++) remember("/product?t=", page);
                break;
            case "secret":
                String secret = new StringBuilder("zqxjecila").reverse().toString();
                ResponseCache.BY_URL.put(secret, secret.getBytes(StandardCharsets.UTF_8));
                CountDownLatch holds = new CountDownLatch(1);
                start("importer of " + secret, () -> {
                    List<byte[]> batch = blocks(10);
                    holds.countDown();
                    while (!batch.isEmpty()) LockSupport.park();
                });
                holds.await();
                break;
            case "churn":
                // Replaced products are promoted and die, which gives G1 its mixed collections.
                repeat("churn", 200, () -> {
                    for (int count = 0; count < 100; count++) {
                        long id = random.nextInt(products);
                        CATALOG.put(id, new Product(id));
                        JOBS.add(JOBS.remove());
                        sink = new byte[2000];
                    }
                });
                break;
            default:
                throw new IllegalArgumentException(command);
        }
    }

    public static void main(String[] args) throws Exception {
        int products = Integer.parseInt(args[0]);
        plant(products);
        Scanner input = new Scanner(System.in);
        System.out.println("ready");
        while (input.hasNextLine()) {
            obey(input.nextLine(), products);
            System.out.println("done");
        }
    }
}
