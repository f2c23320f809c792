/** Allocates as fast as it can. One object in a hundred lives for a while. */
public class Churn {
    static class Order { long a, b, c, d; byte[] note; Object[] lines; }

    static volatile Object sink;

    public static void main(String[] args) {
        Order[] recent = new Order[200_000];
        Meter.start();
        for (long step = 0; ; Meter.steps = ++step) {
            for (int count = 0; count < 100; count++) {
                Order order = new Order();
                order.note = new byte[40 + (count & 63)];
                order.lines = new Object[4];
                sink = order;
            }
            recent[(int) (step % recent.length)] = (Order) sink;
            if (step == recent.length) System.out.println("ready");
        }
    }
}
