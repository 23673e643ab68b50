package blockstore_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"

	"tusker/blockstore"
	"tusker/coord"
)

// Writing under another name first lets readers see all of a file or none.
func ExampleNewClient() {
	ctx := context.Background()
	cluster, err := coord.Discover(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()
	client, err := blockstore.NewClient(cluster, blockstore.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	err = client.WriteFile(ctx, "/reports/.draft", []byte("All is well.\n"), blockstore.CreateOptions{Overwrite: true})
	if err != nil {
		log.Fatal(err)
	}
	if err := client.Replace(ctx, "/reports/.draft", "/reports/today"); err != nil {
		log.Fatal(err)
	}
	text, err := client.ReadFile(ctx, "/reports/today")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(string(text))
}

// This lists a tree in HDFS, through whichever of two namenodes is active.
func ExampleNewClientAt() {
	client, err := blockstore.NewClientAt([]string{"nn1.example:8020", "nn2.example:8020"}, blockstore.Options{User: "ada"})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	for info, err := range client.Walk(context.Background(), "/logs") {
		switch {
		case errors.Is(err, fs.ErrPermission):
			log.Print(err) // The walk goes on with the rest.
		case err != nil:
			log.Fatal(err)
		case !info.IsDir():
			fmt.Println(info.Path(), info.Size())
		}
	}
}

func ExampleParsePolicy() {
	policy, err := blockstore.ParsePolicy("rs-6-3-1024k")
	if err != nil {
		log.Fatal(err)
	}
	data, parity := policy.Shards()
	fmt.Printf("%s survives the loss of %d shards in %d\n", policy, parity, data+parity)
	// Output: RS-6-3 survives the loss of 3 shards in 9
}
