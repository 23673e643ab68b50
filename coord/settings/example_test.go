package settings_test

import (
	"fmt"
	"log"

	"tusker/coord/settings"
)

// The result is for the Settings field of a client's or a job's options.
func ExampleFromMap() {
	s, err := settings.FromMap(map[string]string{"dfs.replication": "2", "dfs.blocksize": "64m"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(s.Map())

	_, err = settings.FromMap(map[string]string{"dfs.replication": "many"})
	fmt.Println(err)
	// Output:
	// map[dfs.blocksize:64m dfs.replication:2]
	// setting dfs.replication is "many": use a whole number from 1 to 512
}

func ExampleSettings_With() {
	common, err := settings.FromMap(map[string]string{"dfs.replication": "2"})
	if err != nil {
		log.Fatal(err)
	}
	scratch, err := common.With(map[string]string{"dfs.replication": "1", "my.own.key": "kept"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(common.Map())
	fmt.Println(scratch.Map())
	// Output:
	// map[dfs.replication:2]
	// map[dfs.replication:1 my.own.key:kept]
}
