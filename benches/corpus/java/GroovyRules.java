import groovy.lang.Binding;
import groovy.lang.GroovyClassLoader;
import java.util.HashMap;
import java.util.Map;
import org.codehaus.groovy.runtime.InvokerHelper;

/** Evaluates a discount rule for each order with one shared GroovyClassLoader. */
public class GroovyRules {
    static final boolean MENDED = "1".equals(System.getenv("MENDED"));
    static final GroovyClassLoader LOADER = new GroovyClassLoader();
    static final Map<String, Class<?>> COMPILED = new HashMap<>();

    static Object applyRule(String rule, long total) {
        Class<?> script = MENDED ? COMPILED.computeIfAbsent(rule, LOADER::parseClass) : LOADER.parseClass(rule);
        Binding order = new Binding();
        order.setVariable("total", total);
        return InvokerHelper.createScript(script, order).run();
    }

    public static void main(String[] args) throws Exception {
        for (long n = 1; ; n++) {
            applyRule("total > 100 ? 5 : 0", n % 200);
            if (n == 12) System.out.println("ready");
            Thread.sleep(100);
        }
    }
}
