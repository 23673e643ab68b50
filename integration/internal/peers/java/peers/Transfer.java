package peers;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.zip.CRC32C;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.erasurecode.ErasureCodeNative;

/** Moves file data, for the benchmarks. */
public final class Transfer {
  private static final int BUFFER_BYTES = 1 << 20;

  private static byte[] pattern;

  private Transfer() {}

  /** Loads the local file whose content {@link #write} repeats. */
  public static void loadPattern(String local) throws IOException {
    pattern = Files.readAllBytes(java.nio.file.Path.of(local));
  }

  private static FileSystem fileSystemOf(String pathOrUrl) throws IOException {
    return new Path(pathOrUrl).getFileSystem(Client.fs().getConf());
  }

  public static void write(String path, long size, short replication) throws IOException {
    try (OutputStream out = fileSystemOf(path).create(new Path(path), replication)) {
      for (long left = size; left > 0; left -= pattern.length) {
        out.write(pattern, 0, (int) Math.min(left, pattern.length));
      }
    }
  }

  /** Writes files into a hundred directories. File i holds the pattern from offset i. */
  public static void writeMany(String dir, int files, int size, short replication, int threads)
      throws Exception {
    List<Callable<Void>> writes = new ArrayList<>();
    for (int i = 0; i < files; i++) {
      Path path = new Path(dir + "/" + i % 100 + "/" + i);
      int offset = i % (pattern.length - size);
      writes.add(
          () -> {
            try (OutputStream out = Client.fs().create(path, replication)) {
              out.write(pattern, offset, size);
            }
            return null;
          });
    }
    ExecutorService pool = Executors.newFixedThreadPool(threads);
    try {
      for (Future<Void> write : pool.invokeAll(writes)) {
        write.get();
      }
    } finally {
      pool.shutdown();
    }
  }

  /** Reports whether erasure coding uses Intel's native library. */
  public static boolean hasISAL() {
    return ErasureCodeNative.isNativeCodeLoaded();
  }

  /** Reads a file to its end and returns its length. */
  public static long read(String path) throws IOException {
    byte[] buffer = new byte[BUFFER_BYTES];
    long total = 0;
    try (InputStream in = fileSystemOf(path).open(new Path(path))) {
      for (int n = in.read(buffer); n >= 0; n = in.read(buffer)) {
        total += n;
      }
    }
    return total;
  }

  /** Reads a file to its end and returns the CRC32C of what it read. */
  public static long crc(String path) throws IOException {
    byte[] buffer = new byte[BUFFER_BYTES];
    CRC32C crc = new CRC32C();
    try (InputStream in = fileSystemOf(path).open(new Path(path))) {
      for (int n = in.read(buffer); n >= 0; n = in.read(buffer)) {
        crc.update(buffer, 0, n);
      }
    }
    return crc.getValue();
  }
}
