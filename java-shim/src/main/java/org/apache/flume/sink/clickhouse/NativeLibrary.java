package org.apache.flume.sink.clickhouse;

import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.net.URISyntaxException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.CodeSource;
import java.util.LinkedHashSet;
import java.util.Scanner;
import java.util.Set;
import org.apache.flume.FlumeException;

/**
 * Finds and loads the core. It throws no {@link Error}, because one in {@code configure()} makes
 * Flume drop its whole configuration.
 */
final class NativeLibrary {
  private static final String FILE = System.mapLibraryName("flume_clickhouse");
  private static final String PLATFORM =
      System.getProperty("os.name") + "-" + System.getProperty("os.arch");

  private static String loadedFrom;

  private NativeLibrary() {}

  static synchronized void load() {
    if (loadedFrom == null) {
      loadedFrom = search();
    }
    String expected = jarVersion();
    String found = libraryVersion();
    if (!expected.equals(found)) {
      throw new FlumeException(
          String.format(
              "%s has version %s, but the sink's jar has version %s. Install both from one"
                  + " release, and restart the agent.",
              loadedFrom, found, expected));
    }
  }

  private static String search() {
    StringBuilder tried = new StringBuilder();
    for (File folder : folders()) {
      File file = new File(folder, FILE).getAbsoluteFile();
      String problem = file.exists() ? link(file.toPath()) : "no such file";
      if (problem == null) {
        return file.toString();
      }
      tried.append(String.format("%n  %s: %s", file, problem.replace(file + ": ", "")));
    }
    String resource = "/native/" + PLATFORM + "/" + FILE;
    String problem = linkEmbedded(resource);
    if (problem == null) {
      return resource + " in the jar";
    }
    throw new FlumeException(
        String.format(
            "Cannot load %s for %s. Put it beside the sink's jar. Looked for:%s%n  %s in the jar: %s",
            FILE, PLATFORM, tried, resource, problem));
  }

  private static Set<File> folders() {
    Set<File> folders = new LinkedHashSet<>();
    File besideJar = jarFolder();
    if (besideJar != null) {
      folders.add(besideJar);
      folders.add(new File(besideJar.getParentFile(), "native"));
    }
    for (String entry : System.getProperty("java.library.path", "").split(File.pathSeparator)) {
      // bin/flume-ng leaves empty entries, which must not mean the working directory.
      if (!entry.isEmpty()) {
        folders.add(new File(entry));
      }
    }
    return folders;
  }

  /** Null where the classes are in no file of their own, as in a jar within a jar. */
  private static File jarFolder() {
    CodeSource source = NativeLibrary.class.getProtectionDomain().getCodeSource();
    if (source == null || source.getLocation() == null) {
      return null;
    }
    try {
      return new File(source.getLocation().toURI()).getParentFile();
    } catch (URISyntaxException | IllegalArgumentException notAFile) {
      return null;
    }
  }

  /** Returns what went wrong, or null. */
  private static String linkEmbedded(String resource) {
    try (InputStream library = NativeLibrary.class.getResourceAsStream(resource)) {
      if (library == null) {
        return "no such entry";
      }
      // The folder is new and closed to other users, so nobody can swap the file before it loads.
      Path folder = Files.createTempDirectory("flume-clickhouse-");
      Path file = folder.resolve(FILE);
      try {
        Files.copy(library, file);
        return link(file);
      } finally {
        Files.deleteIfExists(file);
        Files.delete(folder);
      }
    } catch (IOException error) {
      return "cannot unpack it into java.io.tmpdir: " + error;
    }
  }

  /** Returns what went wrong, or null. */
  private static String link(Path file) {
    try {
      System.load(file.toAbsolutePath().toString());
      return null;
    } catch (LinkageError | SecurityException error) {
      return String.valueOf(error.getMessage());
    }
  }

  private static String libraryVersion() {
    try {
      return Core.version();
    } catch (UnsatisfiedLinkError notOurs) {
      return "unknown";
    }
  }

  private static String jarVersion() {
    try (Scanner text =
        new Scanner(NativeLibrary.class.getResourceAsStream("version.txt"), "UTF-8")) {
      return text.next();
    }
  }
}
