import java.util.Random;
import org.apache.zookeeper.CreateMode;
import org.apache.zookeeper.ZooDefs;
import org.apache.zookeeper.ZooKeeper;

/** Fills ZooKeeper with 2,000 nodes of 1 kB, and then reads 20 and overwrites 20 a second. */
public class ZooKeeperClient {
    static final int NODES = 2000;

    public static void main(String[] args) throws Exception {
        ZooKeeper server = new ZooKeeper("127.0.0.1:" + System.getenv("PORT"), 30_000, event -> {});
        while (!server.getState().isConnected()) Thread.sleep(100);
        byte[] data = new byte[1000];
        for (int node = 0; node < NODES; node++) {
            server.create("/node" + node, data, ZooDefs.Ids.OPEN_ACL_UNSAFE, CreateMode.PERSISTENT);
        }
        System.out.println("ready");
        for (Random random = new Random(1); ; Thread.sleep(50)) {
            server.getData("/node" + random.nextInt(NODES), false, null);
            server.setData("/node" + random.nextInt(NODES), data, -1);
        }
    }
}
