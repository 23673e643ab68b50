package blockstore

import (
	"context"

	"tusker/blockstore/internal/hadooppb"
)

// IsClosed reports whether a file has no writer, so that its size is final
// unless somebody appends to it.
func (c *Client) IsClosed(ctx context.Context, name string) (bool, error) {
	closed, err := c.ask(ctx, "isFileClosed", &hadooppb.PathRequest{Src: c.src(name)})
	return closed, pathError("stat", name, err)
}
