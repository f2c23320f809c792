import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.nio.channels.Pipe;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.FutureTask;

/** Waits in one blocking call on each thread until a line comes, and prints what each returned. */
public class Blocked {
    static final int LARGE = 1_000_000;
    static final int HOUR = 3_600_000;
    static final Map<String, FutureTask<Object>> CALLS = new LinkedHashMap<>();

    static Thread begin(String name, Callable<Object> call) {
        FutureTask<Object> task = new FutureTask<>(call);
        CALLS.put(name, task);
        Thread thread = new Thread(task, name);
        thread.start();
        return thread;
    }

    static ServerSocket listen() throws IOException {
        return new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
    }

    static Socket connect(ServerSocket server) throws IOException {
        return new Socket(server.getInetAddress(), server.getLocalPort());
    }

    public static void main(String[] arguments) throws Exception {
        Pipe full = Pipe.open(), empty = Pipe.open(), selected = Pipe.open();
        ServerSocket idle = listen(), server = listen();
        Socket sender = connect(server), receiver = server.accept();
        receiver.setSoTimeout(HOUR);
        Selector selector = Selector.open();
        selected.source().configureBlocking(false).register(selector, SelectionKey.OP_READ);
        Process child = new ProcessBuilder("cat").start();
        CountDownLatch latch = new CountDownLatch(1);

        begin("write", () -> full.sink().write(ByteBuffer.allocate(LARGE)));
        begin("read", () -> empty.source().read(ByteBuffer.allocate(1)));
        begin("accept", () -> idle.accept().isConnected());
        begin("recv-timeout", () -> receiver.getInputStream().read());
        begin("select", selector::select);
        begin("waitpid", child::waitFor);
        begin("park", () -> {
            latch.await();
            return true;
        });
        Thread sleeper = begin("sleep", () -> {
            try {
                Thread.sleep(HOUR);
                return "woke";
            } catch (InterruptedException expected) {
                return "interrupted";
            }
        });
        System.out.println("ready");
        System.in.read();

        for (ByteBuffer all = ByteBuffer.allocate(LARGE); all.hasRemaining() && !CALLS.get("write").isDone(); ) {
            full.source().read(all);
        }
        empty.sink().write(ByteBuffer.allocate(1));
        connect(idle).close();
        sender.getOutputStream().write(7);
        selected.sink().write(ByteBuffer.allocate(1));
        child.getOutputStream().close();
        latch.countDown();
        sleeper.interrupt();
        Map<String, Object> results = new LinkedHashMap<>();
        for (Map.Entry<String, FutureTask<Object>> call : CALLS.entrySet()) {
            results.put(call.getKey(), call.getValue().get());
        }
        System.out.println(results);
    }
}
