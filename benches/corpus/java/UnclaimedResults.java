import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletionService;
import java.util.concurrent.ExecutorCompletionService;
import java.util.concurrent.Executors;

/** Submits batches to an ExecutorCompletionService whose results nobody needs. */
public class UnclaimedResults {
    static final boolean MENDED = "1".equals(System.getenv("MENDED"));
    static final CompletionService<List<String>> WRITERS =
            new ExecutorCompletionService<>(Executors.newFixedThreadPool(2));

    static List<String> writeBatch(long batch) {
        List<String> keys = new ArrayList<>();
        for (int row = 0; row < 10; row++) keys.add("item-" + batch + "-" + row);
        return keys;
    }

    static void submitBatch(long batch) {
        WRITERS.submit(() -> writeBatch(batch));
        while (MENDED && WRITERS.poll() != null) {
            // Polling is what takes a finished batch off the queue.
        }
    }

    public static void main(String[] args) throws Exception {
        for (long n = 1; ; n++) {
            submitBatch(n);
            if (n == 300) System.out.println("ready");
            Thread.sleep(4);
        }
    }
}
