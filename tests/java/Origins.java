import java.io.ObjectStreamConstants;
import java.lang.management.ManagementFactory;
import java.lang.ref.WeakReference;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.LinkedList;
import java.util.List;
import java.util.Map;
import java.util.Scanner;
import javax.management.ObjectName;

/** Objects from known lines and threads, in known holders. It does what each line of input says, then prints "done". */
public class Origins {
    static class Receipt { long a, b, c, d, e, f; }
    static class Ticket { long a; }

    // The constants of an interface and the fields of a superclass shift the numbers of these fields.
    static class Base implements ObjectStreamConstants { static int count; Object unused; }
    static class Audit extends Base implements Cloneable {
        static final ArrayDeque<Object> log = new ArrayDeque<>();
        int before;
        final Map<Integer, Map<Integer, Ticket>> byCustomer = new HashMap<>();
    }

    static final Audit audit = new Audit();
    static final List<Ticket> queue = new LinkedList<>();
    static final Map<Integer, Ticket> cache = new LinkedHashMap<>();
    static final List<Object> weakly = new ArrayList<>(), kept = new ArrayList<>();
    static volatile Object sink;

    public static void main(String[] args) throws Exception {
        Scanner input = new Scanner(System.in);
        System.out.println("ready");
        Ticket[] local = new Ticket[3000];
        for (; input.hasNext(); System.out.println("done")) {
            switch (input.next()) {
                case "gc": System.gc(); break;
                case "jcmd": collectAsJcmdDoes(); break;
                case "sites": on("checkout-1", Origins::sell); break;
                case "hold": hold(local); break;
                case "spare": spare(); break;
                default: sink = local.length;
            }
        }
    }

    static void collectAsJcmdDoes() throws Exception {
        ObjectName commands = new ObjectName("com.sun.management:type=DiagnosticCommand");
        ManagementFactory.getPlatformMBeanServer().invoke(commands, "gcRun", null, null);
    }

    static void on(String name, Runnable work) throws Exception {
        Thread thread = new Thread(work, name);
        thread.start();
        thread.join();
    }

    /** 1,200,000 receipts of 64 bytes, of which 400,000 stay from one line and 200,000 from another. */
    static void sell() {
        for (int count = 0; count < 200_000; count++) {
            checkout();
            checkout();
            kept.add(new Receipt()); // refund
            for (int brief = 0; brief < 3; brief++) sink = new Receipt();
            if (count % 1000 == 0) java.util.concurrent.locks.LockSupport.parkNanos(10_000_000);
        }
        sink = null;
    }

    static void checkout() {
        kept.add(new Receipt()); // checkout
    }

    static void hold(Ticket[] local) {
        for (int count = 0; count < 50_000; count++) Audit.log.add(new Ticket());
        for (int count = 0; count < 30_000; count++) {
            // A few of the inner maps are wide, and the rest have keys that collide.
            boolean wide = count % 1000 < 300;
            int customer = wide ? count / 1000 * 200 : count / 5, key = wide ? count : count % 5 * 16;
            audit.byCustomer.computeIfAbsent(customer, absent -> new HashMap<>()).put(key, new Ticket());
        }
        for (int count = 0; count < 20_000; count++) queue.add(new Ticket());
        for (int count = 0; count < 10_000; count++) cache.put(count, new Ticket());
        for (int count = 0; count < local.length; count++) local[count] = new Ticket();
        for (int count = 0; count < 60_000; count++) weakly.add(new WeakReference<>(new Ticket()));
    }

    /** 100,000 of each, with 360, 52, 60 and 90 bytes to spare where a reference takes four. */
    static void spare() throws Exception {
        for (int count = 0; count < 100_000; count++) {
            ArrayList<Object> list = new ArrayList<>(100);
            for (int at = 0; at < 10; at++) list.add(audit);
            HashMap<Integer, Object> map = new HashMap<>();
            for (int at = 0; at < 3; at++) map.put(at, audit);
            ArrayDeque<Object> deque = new ArrayDeque<>();
            deque.add(audit);
            deque.addFirst(audit);
            kept.add(new Object[] {list, map, deque, new StringBuilder(100).append("0123456789")});
            if (count % 500 == 0) Thread.sleep(10);
        }
    }
}
