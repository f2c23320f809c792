import java.io.DataInputStream;
import java.io.InputStream;
import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.List;
import java.util.Scanner;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;

/** Threads and class loaders that come and go. It does what each line of input says, then prints "done". */
public class Turnover {
    public static class Plugin implements Runnable {
        static final List<Object> state = new ArrayList<>();
        public void run() { for (int count = 0; count < 2000; count++) state.add(new Plugin()); }
    }
    static class Task { long a, b, c, d, e, f; }

    static final List<WeakReference<Object>> loaders = new ArrayList<>();
    static final List<Object> kept = new ArrayList<>();
    public static volatile Object sink;

    public static void main(String[] args) throws Exception {
        Scanner input = new Scanner(System.in);
        System.out.println("ready");
        while (input.hasNext()) {
            String answer = "done";
            switch (input.next()) {
                case "loaders": for (int count = 0; count < 4000; count++) load(); break;
                case "threads": for (int count = 0; count < 4000; count++) runAndJoin(); break;
                case "virtual": virtual(); break;
                case "fill": for (int count = 0; count < 3_000_000; count++) fill(count); break;
                case "empty": kept.clear(); break;
                default:
                    for (int count = 0; count < 3; count++) System.gc();
                    loaders.removeIf(loader -> loader.get() == null);
                    if (!loaders.isEmpty()) answer = loaders.size() + " loaders are kept";
            }
            System.out.println(answer);
        }
    }

    static void load() throws Exception {
        byte[] code;
        try (InputStream file = Turnover.class.getResourceAsStream("Turnover$Plugin.class")) {
            new DataInputStream(file).readFully(code = new byte[file.available()]);
        }
        class Loader extends ClassLoader {
            Class<?> define() { return defineClass("Turnover$Plugin", code, 0, code.length); }
        }
        Loader loader = new Loader();
        loaders.add(new WeakReference<>(loader));
        ((Runnable) loader.define().getConstructor().newInstance()).run();
    }

    static void work() {
        for (int count = 0; count < 2000; count++) sink = new Task();
    }

    static void runAndJoin() throws Exception {
        Thread thread = new Thread(Turnover::work);
        thread.start();
        thread.join();
    }

    /** 128 MB of tasks, on 1,000 virtual threads where the JDK has them. */
    static void virtual() throws Exception {
        ExecutorService threads;
        try {
            threads = (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
        } catch (NoSuchMethodException old) {
            threads = Executors.newFixedThreadPool(2);
        }
        for (int count = 0; count < 1000; count++) {
            threads.execute(() -> { Thread.yield(); work(); });
            Thread.sleep(1);
        }
        threads.shutdown();
        threads.awaitTermination(1, TimeUnit.MINUTES);
    }

    /** With -Dpace=15 it is slow enough for the agent to take as many samples as it ever keeps. */
    static void fill(int count) throws Exception {
        kept.add(new Task());
        if (count % 1000 == 0) Thread.sleep(Integer.getInteger("pace", 1));
    }
}
