import java.io.IOException;
import java.io.ObjectOutputStream;
import java.io.OutputStream;
import java.io.Serializable;
import java.util.HashMap;
import java.util.Map;

/** Serializes changed rows to one ObjectOutputStream that stays open. */
public class ChangeFeed {
    static final boolean MENDED = "1".equals(System.getenv("MENDED"));
    record Change(long position, Map<String, String> columns) implements Serializable {}

    static void sendChange(ObjectOutputStream feed, long position) throws IOException {
        Map<String, String> columns = new HashMap<>();
        columns.put("name", "customer " + position);
        columns.put("email", "customer" + position + "@shop.example");
        columns.put("balance", Long.toString(position % 5000));
        feed.writeObject(new Change(position, columns));
        if (MENDED) feed.reset();
    }

    public static void main(String[] args) throws Exception {
        ObjectOutputStream feed = new ObjectOutputStream(OutputStream.nullOutputStream());
        for (long n = 1; ; n++) {
            sendChange(feed, n);
            if (n == 400) System.out.println("ready");
            Thread.sleep(3);
        }
    }
}
