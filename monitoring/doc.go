// Package monitoring holds the scrape configuration, alert rules and dashboard of docs/monitoring.md, and their tests.
package monitoring
