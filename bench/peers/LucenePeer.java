import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.EOFException;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.lucene.analysis.Analyzer;
import org.apache.lucene.analysis.core.WhitespaceAnalyzer;
import org.apache.lucene.document.Field.Store;
import org.apache.lucene.document.KeywordField;
import org.apache.lucene.document.LongField;
import org.apache.lucene.document.StoredField;
import org.apache.lucene.document.StringField;
import org.apache.lucene.document.TextField;
import org.apache.lucene.index.DirectoryReader;
import org.apache.lucene.index.IndexWriter;
import org.apache.lucene.index.IndexWriterConfig;
import org.apache.lucene.index.NoMergePolicy;
import org.apache.lucene.index.Term;
import org.apache.lucene.queryparser.classic.MultiFieldQueryParser;
import org.apache.lucene.queryparser.classic.ParseException;
import org.apache.lucene.search.BooleanClause.Occur;
import org.apache.lucene.search.BooleanQuery;
import org.apache.lucene.search.IndexSearcher;
import org.apache.lucene.search.Query;
import org.apache.lucene.search.ScoreDoc;
import org.apache.lucene.search.TopScoreDocCollectorManager;
import org.apache.lucene.store.Directory;
import org.apache.lucene.store.FSDirectory;

/**
 * Lucene, as {@code bench/benches/text/lucene.rs} drives it. It reads commands and their arguments
 * as strings, each behind its length, and answers each command with a line of JSON.
 */
public final class LucenePeer {
  private static final DataInputStream INPUT =
      new DataInputStream(new BufferedInputStream(System.in));
  /** The text comes as ysearch's tokens, with spaces between them. */
  private static final Analyzer TOKENS = new WhitespaceAnalyzer(8000);

  private static IndexSearcher searcher;

  private LucenePeer() {}

  public static void main(String[] arguments) throws IOException, ParseException {
    Directory folder = FSDirectory.open(Path.of(arguments[0]));
    try {
      while (true) {
        String command = next();
        System.out.println(command.equals("search") ? search(folder) : change(folder, command));
      }
    } catch (EOFException end) {
      folder.close();
    }
  }

  private static String next() throws IOException {
    return new String(INPUT.readNBytes(INPUT.readInt()), StandardCharsets.UTF_8);
  }

  private static int number() throws IOException {
    return Integer.parseInt(next());
  }

  /** Gives the number of segments that it leaves. */
  private static int change(Directory folder, String command) throws IOException {
    IndexWriterConfig config =
        new IndexWriterConfig(TOKENS).setRAMBufferSizeMB(1024).setUseCompoundFile(false);
    if (!command.equals("merge")) {
      config.setMergePolicy(NoMergePolicy.INSTANCE);
    }
    try (IndexWriter writer = new IndexWriter(folder, config)) {
      for (int left = number(); left > 0; left--) {
        if (command.equals("delete")) {
          writer.deleteDocuments(new Term("id", next()));
          continue;
        }
        writer.addDocument(
            List.of(
                new StringField("id", next(), Store.YES),
                new StoredField("title", next()),
                new StoredField("body", next()),
                new TextField("title", next(), Store.NO),
                new TextField("body", next(), Store.NO),
                new KeywordField("source", next(), Store.YES),
                new LongField("words", number(), Store.YES)));
      }
      if (command.equals("merge")) {
        writer.forceMerge(1);
      }
    }
    try (DirectoryReader reader = DirectoryReader.open(folder)) {
      return reader.leaves().size();
    }
  }

  /** One pass over some queries: the answer to each, and its time. */
  private static List<String> search(Directory folder) throws IOException, ParseException {
    if (searcher == null) {
      searcher = new IndexSearcher(DirectoryReader.open(folder));
      searcher.setQueryCache(null);
    }
    int limit = number();
    boolean count = Boolean.parseBoolean(next());
    List<String> answers = new ArrayList<>();
    for (Query query : readQueries()) {
      long began = System.nanoTime();
      // Counting apart from a pruned top-k is faster than one pass that scores everything.
      Integer total = count ? searcher.count(query) : null;
      ScoreDoc[] hits =
          limit == 0
              ? new ScoreDoc[0]
              : searcher.search(query, new TopScoreDocCollectorManager(limit, limit)).scoreDocs;
      long nanoseconds = System.nanoTime() - began;
      List<Float> scores = Arrays.stream(hits).map(hit -> hit.score).toList();
      answers.add("[{\"scores\":" + scores + ",\"total\":" + total + "}," + nanoseconds + "]");
    }
    return answers;
  }

  private static List<Query> readQueries() throws IOException, ParseException {
    MultiFieldQueryParser parser =
        new MultiFieldQueryParser(next().split(","), TOKENS) {
          @Override
          protected Query getRangeQuery(
              String field, String low, String high, boolean withLow, boolean withHigh) {
            return LongField.newRangeQuery(field, Long.parseLong(low), Long.parseLong(high));
          }
        };
    String filter = next();
    List<Query> queries = new ArrayList<>();
    for (int left = number(); left > 0; left--) {
      BooleanQuery.Builder both = new BooleanQuery.Builder().add(parser.parse(next()), Occur.MUST);
      if (!filter.isEmpty()) {
        both.add(parser.parse(filter), Occur.FILTER);
      }
      queries.add(searcher.rewrite(both.build()));
    }
    return queries;
  }
}
