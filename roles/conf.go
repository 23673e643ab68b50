package roles

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/urfave/cli/v2"

	"tusker/coord"
	"tusker/coord/settings"
)

const (
	// nameService is the host in hdfs:// URLs that stands for whichever namenode is active.
	nameService = "tusker"
	siteHeader  = xml.Header + "<!-- Written by `tusker conf hadoop`. Run it again after adding or moving a master. -->\n"
)

func confCommand() *cli.Command {
	return &cli.Command{
		Name:  "conf",
		Usage: "write configuration for other programs",
		Subcommands: []*cli.Command{{
			Name:      "hadoop",
			Usage:     "write core-site.xml, hdfs-site.xml and yarn-site.xml for stock Hadoop clients",
			ArgsUsage: "DIR",
			Flags:     []cli.Flag{&cli.BoolFlag{Name: "force", Usage: "replace site files that Tusker did not write"}},
			Action:    confHadoop,
		}},
	}
}

func confHadoop(c *cli.Context) error {
	if err := wantArguments(c, 1, 1); err != nil {
		return err
	}
	return ask(c, func(ctx context.Context, cluster *coord.Cluster) error {
		namenodes, err := cluster.Members(ctx, coord.NameNode)
		if err != nil {
			return err
		}
		if len(namenodes) == 0 {
			return errors.New("no namenode is running: start one, so that its address can be written")
		}
		managers, err := cluster.Members(ctx, coord.ResourceManager)
		if err != nil {
			return err
		}
		sites := map[string]map[string]string{
			"core-site.xml": {"fs.defaultFS": "hdfs://" + nameService}, "hdfs-site.xml": hdfsSite(namenodes), "yarn-site.xml": yarnSite(managers),
		}
		if err := writeSites(c.Args().First(), sites, c.Bool("force")); err != nil || cluster.Credentials() == nil {
			return err
		}
		_, err = fmt.Fprintf(c.App.ErrWriter, "This cluster is secured, and Hadoop's clients cannot show its credentials. They get in only from the networks in %s\n"+
			"and, to run work, %s, which every daemon must be given. From there, anyone may claim to be any user.\n", settings.HDFSNetworks.Key(), settings.YARNNetworks.Key())
		return err
	})
}

// hdfsSite writes even one namenode as a highly available service, because only then do Hadoop's
// clients retry through a restart.
func hdfsSite(namenodes []coord.Member) map[string]string {
	hdfs := map[string]string{
		"dfs.nameservices": nameService,
		"dfs.client.failover.proxy.provider." + nameService: "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider",
		// Elections take seconds here. The stock delays double up to 15 s, and would sleep through them.
		"dfs.client.failover.sleep.base.millis": "200",
		"dfs.client.failover.sleep.max.millis":  "2000",
		"dfs.client.failover.max.attempts":      "60",
		// Without this, a flushed file cannot be finished when a node dies and none is spare.
		"dfs.client.block.write.replace-datanode-on-failure.best-effort": "true",
	}
	var ids []string
	for _, m := range namenodes {
		ids = append(ids, m.ID)
		hdfs["dfs.namenode.rpc-address."+nameService+"."+m.ID] = m.RPC
		hdfs["dfs.namenode.http-address."+nameService+"."+m.ID] = m.HTTP
	}
	hdfs["dfs.ha.namenodes."+nameService] = strings.Join(ids, ",")
	return hdfs
}

func yarnSite(managers []coord.Member) map[string]string {
	if len(managers) == 0 {
		return nil
	}
	yarn := map[string]string{
		"yarn.resourcemanager.ha.enabled": "true",
		"yarn.resourcemanager.cluster-id": nameService,
		// As for HDFS, but for YARN's usual quarter of an hour.
		"yarn.client.failover-sleep-base-ms": "200",
		"yarn.client.failover-sleep-max-ms":  "2000",
		"yarn.client.failover-max-attempts":  "450",
		// A master would try a dead node for over three minutes before it asked for another.
		"yarn.client.nodemanager-connect.max-wait-ms":       "4000",
		"yarn.client.nodemanager-connect.retry-interval-ms": "2000",
	}
	var ids []string
	for _, m := range managers {
		ids = append(ids, m.ID)
		yarn["yarn.resourcemanager.address."+m.ID] = m.RPC
		yarn["yarn.resourcemanager.scheduler.address."+m.ID] = m.RPC
		yarn["yarn.resourcemanager.webapp.address."+m.ID] = m.HTTP
		// Spark's own port sends browsers to this address, but only if it is written with the host's name.
		if port, ok := strings.CutPrefix(m.HTTP, "127.0.0.1:"); ok {
			yarn["yarn.resourcemanager.webapp.address."+m.ID] = "localhost:" + port
		}
	}
	yarn["yarn.resourcemanager.ha.rm-ids"] = strings.Join(ids, ",")
	return yarn
}

func writeSites(dir string, sites map[string]map[string]string, force bool) error {
	names := slices.Sorted(maps.Keys(sites))
	for _, name := range names {
		path := filepath.Join(dir, name)
		if old, err := os.ReadFile(path); err == nil && !force && !strings.HasPrefix(string(old), siteHeader) {
			return fmt.Errorf("%s was not written by Tusker: choose another folder, or pass --force to replace it", path)
		}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, name := range names {
		content, err := encodeSite(sites[name])
		if err != nil {
			return err
		}
		if err := renameio.WriteFile(filepath.Join(dir, name), content, 0o644); err != nil {
			return err
		}
	}
	return nil
}

func encodeSite(values map[string]string) ([]byte, error) {
	type property struct {
		Name  string `xml:"name"`
		Value string `xml:"value"`
	}
	var site struct {
		XMLName    xml.Name   `xml:"configuration"`
		Properties []property `xml:"property"`
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		site.Properties = append(site.Properties, property{name, values[name]})
	}
	body, err := xml.MarshalIndent(site, "", "  ")
	return fmt.Appendf(nil, "%s%s\n", siteHeader, body), err
}
