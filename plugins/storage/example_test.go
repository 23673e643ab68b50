package storage_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"strings"

	"tusker/plugins/internal/memory"
	"tusker/plugins/storage"
)

// These are a datanode's calls, made on the built-in memory backend. Your own open function
// takes the place of memory.Open, in a test like this and as the argument of Serve.
func ExampleBackend() {
	ctx := context.Background()
	backend, err := memory.Open(ctx, "16MiB")
	if err != nil {
		log.Fatal(err)
	}
	defer backend.Close()

	const content = "Hello, Tusker."
	if err := backend.Put(ctx, "greeting", int64(len(content)), strings.NewReader(content)); err != nil {
		log.Fatal(err)
	}
	err = backend.Put(ctx, "greeting", 3, strings.NewReader("Bye"))
	fmt.Println("taken:", errors.Is(err, storage.ErrExists))

	r, err := backend.Get(ctx, "greeting", 7, 100) // The object ends first.
	if err != nil {
		log.Fatal(err)
	}
	tail, err := io.ReadAll(r)
	if err := errors.Join(err, r.Close()); err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(tail))

	if err := backend.Delete(ctx, "greeting", "never-put"); err != nil {
		log.Fatal(err)
	}
	_, err = backend.Get(ctx, "greeting", 0, 1)
	fmt.Println("gone:", errors.Is(err, storage.ErrNotFound))
	// Output:
	// taken: true
	// Tusker.
	// gone: true
}

// This is the main function of a plugin. With --volume /opt/my-store:4GiB, the argument is "4GiB".
func ExampleServe() {
	storage.Serve(func(ctx context.Context, argument string) (storage.Backend, error) {
		return memory.Open(ctx, argument) // Open your own backend here.
	})
}
