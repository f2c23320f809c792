import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.util.Random;

/** A database under load: `H2Load ROWS [STEPS_A_SECOND]` keeps that many rows in memory and works on them for good. */
public class H2Load {
    public static void main(String[] args) throws Exception {
        int rows = Integer.parseInt(args[0]);
        Random random = new Random(1);
        Connection db = DriverManager.getConnection("jdbc:h2:mem:shop");
        db.createStatement().execute("create table orders(id int primary key, customer int, note varchar)");
        db.createStatement().execute("create index on orders(customer)");
        PreparedStatement put = db.prepareStatement("merge into orders key(id) values(?, ?, ?)");
        PreparedStatement find = db.prepareStatement("select * from orders where customer = ? order by note");
        Meter.start();
        for (long step = 0; ; Meter.steps = ++step) {
            if (step == rows) System.out.println("ready");
            put.setInt(1, step < rows ? (int) step : random.nextInt(rows));
            put.setInt(2, random.nextInt(rows / 10));
            put.setString(3, "order " + random.nextLong());
            put.execute();
            if (step < rows) continue;
            Meter.rest();
            if (args.length > 1) Thread.sleep(1000 / Integer.parseInt(args[1]));
            find.setInt(1, random.nextInt(rows / 10));
            try (ResultSet found = find.executeQuery()) {
                while (found.next()) found.getString(3);
            }
        }
    }
}
