// Package services measures how fast werft-mesh carries a change of endpoints to every member of a mesh.
package services
