// Package sparkpb holds the spark-master's service and its stored records.
package sparkpb
