import java.util.Scanner;

/** Answers each line of input with the number of steps that a workload has done. */
public class Meter {
    static volatile long steps;

    static void start() {
        Thread meter = new Thread(() -> {
            for (Scanner input = new Scanner(System.in); input.hasNextLine(); input.nextLine()) System.out.println(steps);
            System.exit(0);
        });
        meter.setDaemon(true);
        meter.start();
    }
}
