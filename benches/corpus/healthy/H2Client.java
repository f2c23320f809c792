import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.Random;

/** Fills a table of an H2 server with 20,000 rows, and then sends 20 updates and 20 queries a second. */
public class H2Client {
    static Connection connect() throws Exception {
        for (int attempt = 0; ; attempt++) {
            try {
                return DriverManager.getConnection("jdbc:h2:tcp://127.0.0.1:" + System.getenv("PORT") + "/mem:shop");
            } catch (SQLException refused) {
                if (attempt == 100) throw refused;
                Thread.sleep(200);
            }
        }
    }

    public static void main(String[] args) throws Exception {
        Connection db = connect();
        db.createStatement().execute("create table orders(id int primary key, customer int, note varchar)"
                + " as select x, mod(x, 2000), 'order ' || (100000 + x) from system_range(0, 19999)");
        db.createStatement().execute("create index on orders(customer)");
        PreparedStatement update = db.prepareStatement("update orders set note = ? where id = ?");
        PreparedStatement find = db.prepareStatement("select note from orders where customer = ? order by note");
        System.out.println("ready");
        for (Random random = new Random(1); ; Thread.sleep(50)) {
            update.setString(1, "order " + (100_000 + random.nextInt(900_000)));
            update.setInt(2, random.nextInt(20_000));
            update.execute();
            find.setInt(1, random.nextInt(2000));
            try (ResultSet found = find.executeQuery()) {
                while (found.next()) found.getString(1);
            }
        }
    }
}
