import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.BufferedWriter;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.OutputStreamWriter;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Adds each address's domain. hakobu's JSON is compact, so a pattern will do here; a real job would use a JSON library. */
public class AddDomain {
    private static final Pattern DOMAIN = Pattern.compile("\"email\":\"(?:[^\"\\\\]|\\\\.)*@([^\"\\\\@]*)\"");

    public static void main(String[] arguments) throws IOException {
        var in = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        try (var out = new BufferedWriter(new OutputStreamWriter(System.out, UTF_8))) {
            for (String row; (row = in.readLine()) != null; ) {
                Matcher found = DOMAIN.matcher(row);
                String domain = found.find() ? '"' + found.group(1) + '"' : "null";
                out.write(row.substring(0, row.length() - 1) + ",\"domain\":" + domain + "}\n");
            }
        }
    }
}
