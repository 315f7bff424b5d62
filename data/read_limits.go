package data

import (
	"context"
	"errors"
	"io"
	"os"

	"fullstep/internal/disk"
	"fullstep/internal/input"
	"fullstep/internal/progress"
)

// largestSpool bounds a Parquet file that has to be unpacked before it can be read.
const largestSpool = 1 << 30

// spool copies a stream to a temporary file, which is gone once it is closed.
func spool(stream io.Reader, name string) (*os.File, int64, error) {
	file, err := disk.TempFile()
	if err != nil {
		return nil, 0, err
	}
	size, err := io.Copy(file, io.LimitReader(stream, largestSpool+1))
	if size > largestSpool {
		err = input.Errorf("%s is Parquet of over %d GiB, gzipped or in a pipe; save it as a plain .parquet file, which may have any size", name, largestSpool>>30)
	}
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, size, nil
}

// readStream is readRows for a file that may be a pipe or a terminal, where a read can wait for ever.
func readStream(ctx context.Context, file *os.File, name string, to *sink) error {
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		return readRows(file, name, to)
	}
	reader, writer := io.Pipe()
	defer func() { _ = reader.Close() }() // which never fails
	go func() {
		_, err := io.Copy(writer, file)
		writer.CloseWithError(err)
	}()
	defer context.AfterFunc(ctx, func() { writer.CloseWithError(context.Cause(ctx)) })()
	defer progress.Wait("the end of " + name).Done()

	err := readRows(reader, name, to)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
