package shop;

import jakarta.servlet.annotation.WebServlet;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.util.ArrayDeque;

/** A servlet that leaks: it logs every receipt, and nothing ever takes one out. */
@WebServlet("/checkout")
public class Checkout extends HttpServlet {
    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
        StringBuilder page = new StringBuilder();
        for (int line = 0; line < 200; line++) page.append("<li>").append(Math.random());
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

    static synchronized void add(Receipt receipt) { log.add(receipt); }
}
