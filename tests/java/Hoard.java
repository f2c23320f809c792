import java.util.ArrayList;
import java.util.List;
import java.util.Scanner;

/** Keeps as many more items as each line of its input says. */
public class Hoard {
    static final class Item {
        long a, b, c;
    }

    static final List<Item> kept = new ArrayList<>();

    public static void main(String[] args) {
        Scanner input = new Scanner(System.in);
        System.out.println("ready");
        while (input.hasNextInt()) {
            for (int count = input.nextInt(); count > 0; count--) kept.add(new Item());
            System.out.println(kept.size());
        }
    }
}
