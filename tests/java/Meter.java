import java.util.Scanner;

/**
 * Answers each line of input with the number of steps that a workload has done. A line with a number
 * lets the workload do that many more steps and then rest, if it calls {@link #rest}.
 */
public class Meter {
    static volatile long steps, limit = Long.MAX_VALUE;

    static void rest() throws InterruptedException {
        while (steps >= limit) Thread.sleep(20);
    }

    static void start() {
        Thread meter = new Thread(() -> {
            for (Scanner input = new Scanner(System.in); input.hasNextLine(); System.out.println(steps)) {
                String line = input.nextLine();
                if (line.matches("[0-9]+")) limit = steps + Long.parseLong(line);
            }
            System.exit(0);
        });
        meter.setDaemon(true);
        meter.start();
    }
}
