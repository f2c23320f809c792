import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.LockSupport;

/** Leaks memory outside the heap in four ways, each at a known rate. */
public class Outside {
    static final List<ByteBuffer> UPLOADS = new ArrayList<>();
    static final List<Class<?>> PLUGINS = new ArrayList<>();

    public static class Plugin {}

    public static void main(String[] arguments) throws Exception {
        Field field = Class.forName("sun.misc.Unsafe").getDeclaredField("theUnsafe");
        field.setAccessible(true);
        Object unsafe = field.get(null);
        Method allocate = unsafe.getClass().getMethod("allocateMemory", long.class);
        Method fill = unsafe.getClass().getMethod("setMemory", long.class, long.class, byte.class);
        URL[] path = {Outside.class.getProtectionDomain().getCodeSource().getLocation()};
        System.out.println("ready");
        long began = System.nanoTime();
        // There are 100 turns a second.
        for (long turn = 0; ; turn++) {
            ByteBuffer upload = ByteBuffer.allocateDirect(10_000); // direct
            // A view has the same data, which must count once.
            UPLOADS.add(upload.slice());
            UPLOADS.add(upload);
            fill.invoke(unsafe, allocate.invoke(unsafe, 20_000L), 20_000L, (byte) 1);
            if (turn % 2 == 0) PLUGINS.add(new URLClassLoader(path, null).loadClass("Outside$Plugin"));
            if (turn % 20 == 0) new Thread(Outside::waitForEver, "poller-" + turn).start();
            LockSupport.parkNanos(began + turn * 10_000_000 - System.nanoTime());
        }
    }

    static void waitForEver() {
        while (true) LockSupport.park();
    }
}
