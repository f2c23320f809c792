package shop;

import jakarta.servlet.annotation.WebServlet;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.HashMap;
import java.util.Map;

/** A servlet that leaks: it logs every receipt, and takes none out unless `-Dfixed=true` is given. */
@WebServlet("/checkout")
public class Checkout extends HttpServlet {
    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
        StringBuilder page = new StringBuilder();
        for (int line = 0; line < 200; line++) page.append("<li>").append(Math.random()).append(Catalog.any());
        Receipt receipt = new Receipt(request.getRequestURI());
        Audit.add(receipt);
        response.getWriter().println(page.length());
    }
}

class Receipt {
    final String path;
    final byte[] signature = new byte[300];
    long time = System.currentTimeMillis(), customer, total, tax, discount, shipping;

    Receipt(String path) { this.path = path; }
}

class Audit {
    static final ArrayDeque<Receipt> log = new ArrayDeque<>();

    static synchronized void add(Receipt receipt) {
        log.add(receipt);
        if (Boolean.getBoolean("fixed") && log.size() > 1000) log.remove();
    }
}

/** This is harmless, and most of the heap. */
class Catalog {
    static final Map<Integer, String> descriptions = new HashMap<>();

    static {
        String text = new String(new char[200]).replace('\0', 'x');
        for (int id = 0; id < Integer.getInteger("products", 1); id++) descriptions.put(id, text + id);
    }

    static String any() { return descriptions.get((int) (Math.random() * descriptions.size())); }
}
