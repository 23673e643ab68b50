package peers

import (
	"context"
	_ "embed"
	"testing"
)

// DuckDBVersion is the release that the benchmarks install.
const DuckDBVersion = "2.0.1"

//go:embed duckdb/bench.py
var duckDBBench string

// InstallDuckDB makes an environment of its own, which only the benchmarks need.
func InstallDuckDB(ctx context.Context) (*Python, error) {
	return installPackages(ctx, "duckdb", []byte("duckdb=="+DuckDBVersion))
}

// StartDuckDBBench starts the jobs of duckdb/bench.py. A call's method is the name of a job.
func (p *Python) StartDuckDBBench(t testing.TB) *Client {
	t.Helper()
	cmd := p.Command(t.Context(), "", "-c", duckDBBench)
	cmd.Dir = t.TempDir() // It spills there.
	return &Client{startSession(t, "duckdb", cmd)}
}
