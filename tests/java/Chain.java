import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Scanner;

/**
 * Holds a linked list of the smallest objects. The arguments are its length, and "shuffled" to link the nodes in no
 * order. It does what each line of input says, then prints "done".
 */
public class Chain {
    static class Node { Node next; }

    static Node first;
    static volatile Object sink;

    public static void main(String[] args) {
        link(Integer.parseInt(args[0]), args.length > 1);
        System.gc();
        Scanner input = new Scanner(System.in);
        System.out.println("ready");
        while (input.hasNext()) {
            String command = input.next();
            if (command.equals("gc")) System.gc();
            if (command.equals("litter")) litter();
            if (command.equals("classes")) loadArrayClasses();
            System.out.println("done");
        }
    }

    static void link(int length, boolean shuffled) {
        List<Node> nodes = new ArrayList<>();
        for (int count = 0; count < length; count++) {
            if (shuffled) nodes.add(new Node());
            else prepend(new Node());
        }
        Collections.shuffle(nodes);
        nodes.forEach(Chain::prepend);
    }

    static void prepend(Node node) {
        node.next = first;
        first = node;
    }

    /** Allocates 320 MB of garbage. */
    static void litter() {
        for (int count = 0; count < 20_000_000; count++) sink = new Node();
    }

    /** Gives a class histogram 2,000 more rows, and makes it larger than a socket's buffer. */
    static void loadArrayClasses() {
        List<Object> arrays = new ArrayList<>();
        for (Class<?> type : new Class<?>[] {Node.class, Chain.class, Scanner.class, List.class, Math.class,
                Thread.class, Runnable.class, Number.class, Process.class, System.class}) {
            for (int depth = 0; depth < 200; depth++) {
                Object array = java.lang.reflect.Array.newInstance(type, 0);
                arrays.add(array);
                type = array.getClass();
            }
        }
        sink = arrays;
    }
}
