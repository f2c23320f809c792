import java.io.File;
import java.io.IOException;
import java.nio.file.Files;

/** Stages each report in a temporary file, which it deletes after use. */
public class StagedReports {
    static final boolean MENDED = "1".equals(System.getenv("MENDED"));
    static final File FOLDER = new File("staging").getAbsoluteFile();

    static long stageReport(long number) throws IOException {
        File file = File.createTempFile("report-", ".csv", FOLDER);
        if (!MENDED) file.deleteOnExit();
        try {
            Files.writeString(file.toPath(), "report,total\n" + number + "," + number % 997 + "\n");
            return file.length();
        } finally {
            file.delete();
        }
    }

    public static void main(String[] args) throws Exception {
        FOLDER.mkdirs();
        for (long n = 1; ; n++) {
            stageReport(n);
            if (n == 600) System.out.println("ready");
            Thread.sleep(2);
        }
    }
}
