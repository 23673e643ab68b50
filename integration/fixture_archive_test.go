package integration

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/klauspost/compress/zstd"

	"tusker/coord"
)

const maxFixtureBytes = 256 << 10

// packFixture writes the files and folders of these names in dir to archive.
func packFixture(archive, dir string, names []string) error {
	repository, err := filepath.Abs("..")
	if err != nil {
		return err
	}
	var packed bytes.Buffer
	compressor, err := zstd.NewWriter(&packed, zstd.WithEncoderLevel(zstd.SpeedBestCompression))
	if err != nil {
		return err
	}
	w, files := tar.NewWriter(compressor), os.DirFS(dir)
	add := func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && entry.Name() == string(coord.NodeManager): // It caches whole programs.
			return fs.SkipDir
		case entry.IsDir():
			return w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o755})
		case !entry.Type().IsRegular(), entry.Name() == "ballast", path.Ext(name) == ".tmp":
			return nil
		}
		data, err := fs.ReadFile(files, name)
		if err != nil {
			return err
		}
		if bytes.Contains(data, []byte(repository)) {
			return fmt.Errorf("%s holds the path %s", name, repository)
		}
		if path.Ext(name) == ".wal" { // etcd allocates 64 MB. The last record may end in zeros of its own.
			data = data[:min(len(data), len(bytes.TrimRight(data, "\x00"))+4096)]
		}
		if err := w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(data))}); err != nil {
			return err
		}
		_, err = w.Write(data)
		return err
	}
	for _, name := range names {
		err = errors.Join(err, fs.WalkDir(files, name, add))
	}
	if err := errors.Join(err, w.Close(), compressor.Close(), os.MkdirAll(filepath.Dir(archive), 0o755)); err != nil {
		return err
	}
	if packed.Len() > maxFixtureBytes {
		return fmt.Errorf("the archive would take %d bytes of the repository for good; keep it under %d", packed.Len(), maxFixtureBytes)
	}
	return os.WriteFile(archive, packed.Bytes(), 0o644)
}

func unpackFixture(archive, dir string) error {
	packed, err := os.ReadFile(archive)
	if err != nil {
		return err
	}
	decompressor, err := zstd.NewReader(bytes.NewReader(packed))
	if err != nil {
		return err
	}
	defer decompressor.Close()
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for r := tar.NewReader(decompressor); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		data, err := io.ReadAll(r)
		if err != nil {
			return err
		}
		if header.Typeflag == tar.TypeDir {
			err = root.Mkdir(path.Clean(header.Name), 0o755)
		} else {
			err = root.WriteFile(header.Name, data, 0o644)
		}
		if err != nil {
			return err
		}
	}
}
