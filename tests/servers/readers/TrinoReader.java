import static io.trino.memory.context.AggregatedMemoryContext.newSimpleAggregatedMemoryContext;
import static java.util.stream.Collectors.toSet;
import static org.joda.time.DateTimeZone.UTC;

import io.trino.parquet.*;
import io.trino.parquet.predicate.PredicateUtils;
import io.trino.parquet.reader.MetadataReader;
import io.trino.parquet.reader.ParquetReader;
import io.trino.parquet.reader.TrinoColumnIndexStore;
import io.trino.spi.Page;
import io.trino.spi.block.Block;
import io.trino.spi.predicate.Domain;
import io.trino.spi.predicate.Range;
import io.trino.spi.predicate.TupleDomain;
import io.trino.spi.predicate.ValueSet;
import io.trino.spi.type.Type;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.*;
import java.util.stream.IntStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.parquet.column.ColumnDescriptor;
import org.apache.parquet.hadoop.metadata.BlockMetaData;
import org.apache.parquet.hadoop.metadata.ColumnPath;
import org.apache.parquet.hadoop.metadata.ParquetMetadata;
import org.apache.parquet.internal.filter2.columnindex.ColumnIndexStore;
import org.apache.parquet.schema.MessageType;

/** Reads a folder with Trino's Parquet reader, skipping row groups and pages as Trino does. */
final class TrinoReader {
  private static final ParquetReaderOptions OPTIONS =
      new ParquetReaderOptions().withUseColumnIndex(true);
  private static final int DOMAIN_COMPACTION_THRESHOLD = 100;

  public static void main(String[] arguments) throws IOException {
    var protocol = new Protocol();
    var conf = new Configuration();
    protocol.serve("rows", request -> {
      Query query = Query.of(request);
      List<List<Object>> rows = new ArrayList<>();
      for (FileStatus file : query.files(conf)) {
        readFile(query, source(Path.of(file.getPath().toUri())), rows);
      }
      return query.matching(rows);
    });
  }

  private static ParquetDataSource source(Path file) throws IOException {
    byte[] bytes = Files.readAllBytes(file);
    var id = new ParquetDataSourceId(file.toString());
    return new AbstractParquetDataSource(id, bytes.length, OPTIONS) {
      @Override
      protected void readInternal(long position, byte[] buffer, int offset, int length) {
        System.arraycopy(bytes, Math.toIntExact(position), buffer, offset, length);
      }
    };
  }

  private static void readFile(Query query, ParquetDataSource source, List<List<Object>> rows)
      throws IOException {
    ParquetMetadata footer = MetadataReader.readFooter(source, Optional.empty());
    MessageType schema = footer.getFileMetaData().getSchema();
    var columns = ParquetTypeUtils.getColumnIO(schema, schema);
    // A column that the file lacks has no field, and is null.
    List<Optional<Field>> fields = IntStream.range(0, query.names().size())
        .mapToObj(index -> ParquetTypeUtils.constructField(
            TrinoValues.type(query.types().get(index)),
            ParquetTypeUtils.lookupColumnByName(columns, query.names().get(index))))
        .toList();
    try (ParquetReader reader = open(source, footer, fields, domain(query.filter(), fields))) {
      for (Page page; (page = reader.nextPage()) != null; ) {
        page = page.getLoadedPage();
        for (int position = 0; position < page.getPositionCount(); position++) {
          rows.add(row(fields, page, position));
        }
      }
    }
  }

  private static ParquetReader open(ParquetDataSource source, ParquetMetadata footer,
      List<Optional<Field>> fields, TupleDomain<ColumnDescriptor> domain) throws IOException {
    MessageType schema = footer.getFileMetaData().getSchema();
    var descriptors = ParquetTypeUtils.getDescriptors(schema, schema);
    var predicate = PredicateUtils.buildPredicate(schema, domain, descriptors, UTC);
    List<BlockMetaData> groups = new ArrayList<>();
    List<Long> firstRows = new ArrayList<>();
    List<Optional<ColumnIndexStore>> indexes = new ArrayList<>();
    long firstRow = 0;
    for (BlockMetaData group : footer.getBlocks()) {
      var index = columnIndex(source, group, descriptors.values(), domain);
      if (PredicateUtils.predicateMatches(predicate, group, source, descriptors, domain, index,
          Optional.empty(), UTC, DOMAIN_COMPACTION_THRESHOLD)) {
        groups.add(group);
        firstRows.add(firstRow);
        indexes.add(index);
      }
      firstRow += group.getRowCount();
    }
    return new ParquetReader(Optional.ofNullable(footer.getFileMetaData().getCreatedBy()),
        fields.stream().flatMap(Optional::stream).toList(), groups, firstRows, source, UTC,
        newSimpleAggregatedMemoryContext(), OPTIONS, RuntimeException::new, Optional.of(predicate),
        indexes, Optional.empty());
  }

  private static TupleDomain<ColumnDescriptor> domain(Filter filter, List<Optional<Field>> fields) {
    if (filter == null
        || !(fields.get(filter.column()).orElse(null) instanceof PrimitiveField field)) {
      return TupleDomain.all();
    }
    Type type = field.getType();
    Object value = TrinoValues.literal(filter.value(), type);
    Range range = switch (filter.op()) {
      case '<' -> Range.lessThan(type, value);
      case '>' -> Range.greaterThan(type, value);
      default -> Range.equal(type, value);
    };
    var values = Domain.create(ValueSet.ofRanges(range), false);
    return TupleDomain.withColumnDomains(Map.of(field.getDescriptor(), values));
  }

  private static Optional<ColumnIndexStore> columnIndex(ParquetDataSource source,
      BlockMetaData group, Collection<ColumnDescriptor> columns, TupleDomain<ColumnDescriptor> domain) {
    boolean indexed = group.getColumns().stream().anyMatch(chunk ->
        chunk.getColumnIndexReference() != null && chunk.getOffsetIndexReference() != null);
    if (domain.isAll() || !indexed) {
      return Optional.empty();
    }
    Set<ColumnPath> filtered = paths(domain.getDomains().orElseThrow().keySet());
    return Optional.of(new TrinoColumnIndexStore(source, group, paths(columns), filtered));
  }

  private static Set<ColumnPath> paths(Collection<ColumnDescriptor> columns) {
    return columns.stream().map(column -> ColumnPath.get(column.getPath())).collect(toSet());
  }

  private static List<Object> row(List<Optional<Field>> fields, Page page, int position) {
    List<Object> row = new ArrayList<>();
    int channel = 0;
    for (Optional<Field> field : fields) {
      Block block = field.isPresent() ? page.getBlock(channel++) : null;
      row.add(block == null ? null : TrinoValues.of(field.get().getType(), block, position));
    }
    return row;
  }
}
