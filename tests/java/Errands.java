import java.util.Scanner;

/**
 * A thread for each errand. A line of input gives the number of errands, and how many objects of each
 * of two classes one allocates. The thread that starts them allocates as many of a third.
 */
public class Errands {
    static class First { long a, b, c, d, e, f; }
    static class Second { long a, b, c, d, e, f; }
    static class Between { long a, b, c, d, e, f; }

    public static volatile Object sink;

    public static void main(String[] args) throws Exception {
        Scanner input = new Scanner(System.in);
        System.out.println("ready");
        while (input.hasNext()) {
            int errands = input.nextInt(), objects = input.nextInt();
            for (int errand = 0; errand < errands; errand++) {
                Thread thread = new Thread(() -> {
                    for (int count = 0; count < objects; count++) sink = new First();
                    for (int count = 0; count < objects; count++) sink = new Second();
                });
                thread.start();
                thread.join();
                for (int count = 0; count < objects; count++) sink = new Between();
            }
            System.gc();
            System.out.println("done");
        }
    }
}
