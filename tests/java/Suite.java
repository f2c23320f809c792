import java.util.ArrayList;
import java.util.List;

/** Stands for a build tool that runs eight seconds of tests in a second JVM. With LEAK=1 they leak. */
public class Suite {
    static final List<String> SEEN = new ArrayList<>();

    public static void main(String[] arguments) throws Exception {
        if (arguments.length == 0) {
            String java = System.getProperty("java.home") + "/bin/java";
            ProcessBuilder tests = new ProcessBuilder(java, "-cp", System.getProperty("java.class.path"), "Suite", "fork");
            System.exit(tests.inheritIO().start().waitFor());
        }
        for (int test = 0; test < 80; test++) {
            for (int order = 0; order < 1000; order++) {
                String text = new String(new char[400]).replace('\0', 'x') + order; // order
                if ("1".equals(System.getenv("LEAK"))) SEEN.add(text);
            }
            Thread.sleep(100);
        }
    }
}
