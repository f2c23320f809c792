import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ScheduledFuture;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/** Guards each call with a deadline of an hour, which it cancels when the call returns. */
public class CancelledDeadlines {
    static final boolean MENDED = "1".equals(System.getenv("MENDED"));
    static final ScheduledThreadPoolExecutor TIMER = new ScheduledThreadPoolExecutor(1);

    static String callWithDeadline(long number) {
        CompletableFuture<String> reply = new CompletableFuture<>();
        ScheduledFuture<?> deadline = TIMER.schedule(() -> reply.cancel(true), 1, TimeUnit.HOURS);
        reply.complete("reply " + number);
        deadline.cancel(false);
        return reply.join();
    }

    public static void main(String[] args) throws Exception {
        TIMER.setRemoveOnCancelPolicy(MENDED);
        for (long n = 1; ; n++) {
            callWithDeadline(n);
            if (n == 600) System.out.println("ready");
            Thread.sleep(2);
        }
    }
}
