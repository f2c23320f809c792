import java.lang.reflect.Field;
import java.util.Map;
import org.apache.log4j.Hierarchy;
import org.apache.log4j.Level;
import org.apache.log4j.LogManager;
import org.apache.log4j.Logger;

/** Gives each job a Log4j logger that is named after it. */
public class JobLoggers {
    static final boolean MENDED = "1".equals(System.getenv("MENDED"));
    static void runJob(long number) throws ReflectiveOperationException {
        Logger log = Logger.getLogger("job-" + number);
        log.debug("The job has run.");
        if (MENDED) forget(log);
    }

    /** Log4j has no public way to drop a logger, so this takes it out of the table. */
    static void forget(Logger log) throws ReflectiveOperationException {
        Field table = Hierarchy.class.getDeclaredField("ht");
        table.setAccessible(true);
        ((Map<?, ?>) table.get(LogManager.getLoggerRepository())).values().remove(log);
    }

    public static void main(String[] args) throws Exception {
        Logger.getRootLogger().setLevel(Level.WARN);
        for (long n = 1; ; n++) {
            runJob(n);
            if (n == 600) System.out.println("ready");
            Thread.sleep(2);
        }
    }
}
