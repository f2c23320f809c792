import java.util.Random;
import java.util.concurrent.locks.LockSupport;
import org.apache.zookeeper.CreateMode;
import org.apache.zookeeper.ZooDefs;
import org.apache.zookeeper.ZooKeeper;

/** `ZooKeeperLoad PORT` fills a server with 40,000 nodes of 10 kB, and then overwrites 100 a second. */
public class ZooKeeperLoad {
    static final int NODES = 40_000;

    public static void main(String[] args) throws Exception {
        ZooKeeper server = new ZooKeeper("127.0.0.1:" + args[0], 30_000, event -> {});
        while (!server.getState().isConnected()) Thread.sleep(100);
        byte[] data = new byte[10_000];
        for (int node = 0; node < NODES; node++) {
            server.create("/node" + node, data, ZooDefs.Ids.OPEN_ACL_UNSAFE, CreateMode.PERSISTENT);
        }
        System.out.println("ready");
        Random random = new Random(1);
        for (long due = System.nanoTime(); ; due += 10_000_000) {
            LockSupport.parkNanos(due - System.nanoTime());
            server.setData("/node" + random.nextInt(NODES), data, -1);
        }
    }
}
