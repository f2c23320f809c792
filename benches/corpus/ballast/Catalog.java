import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;

/** Runs the class that is named, beside about 400 MB of harmless data of the types that leaks are made of. */
public class Catalog {
    static final Map<String, byte[]> IMAGES = new HashMap<>();

    public static void main(String[] args) throws Exception {
        for (int n = 0; n < 1_300_000; n++) IMAGES.put("product-" + n, new byte[200]);
        Class.forName(args[0]).getMethod("main", String[].class).invoke(null, (Object) Arrays.copyOfRange(args, 1, args.length));
    }
}
