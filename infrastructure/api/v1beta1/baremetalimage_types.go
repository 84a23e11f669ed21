package v1beta1

// InstallImage says what is installed on a host. Hetzner's installimage does it, unless imageURLCommand is set.
type InstallImage struct {
	// image is the operating system.
	Image Image `json:"image"`

	// partitions are made in this order. On a UEFI host, /boot/efi is added if it is missing.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	Partitions []Partition `json:"partitions"`

	// logicalVolumeDefinitions are the volumes in partitions whose mount is lvm. installimage then removes
	// every volume group of the host, so one that has LVM on a disk outside its hints is not installed.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	LogicalVolumes []LogicalVolume `json:"logicalVolumeDefinitions,omitempty"`

	// btrfsDefinitions are the subvolumes in partitions whose mount is btrfs.<name>.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	Subvolumes []Subvolume `json:"btrfsDefinitions,omitempty"`

	// swraid is 1 for a software RAID over the hinted disks.
	// +optional
	// +kubebuilder:default=0
	// +kubebuilder:validation:Enum=0;1
	Swraid int `json:"swraid"`

	// swraidLevel is the RAID's level. Any but 1 needs a /boot partition.
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Enum=0;1;5;6;10
	SwraidLevel int `json:"swraidLevel"`

	// postInstallScript is run by bash inside the new system, before its first boot. If it fails, so does
	// the install.
	// +optional
	// +kubebuilder:validation:MaxLength=262144
	PostInstallScript string `json:"postInstallScript,omitempty"`

	// imageURLCommand names a file in the manager's /shared folder, which installs image.url instead of
	// installimage. Partitions and the post-install script are then the command's business.
	// +optional
	// +kubebuilder:validation:MaxLength=255
	// +kubebuilder:validation:Pattern=`^([a-z][a-z0-9._-]*)?$`
	ImageURLCommand string `json:"imageURLCommand,omitempty"`

	// deviceStringType says how disks are named to imageURLCommand: short, such as sda, or wwn.
	// +optional
	// +kubebuilder:validation:Enum="";short;wwn
	DeviceStringType string `json:"deviceStringType,omitempty"`
}

// Image is a tar archive of a root file system.
// +kubebuilder:validation:XValidation:rule=`!has(self.path) || (self.?url.orValue("").size() > 0 && self.?name.orValue("").size() > 0) || self.path.matches(r'^\s*((?i:https?|ftp)://\S+|[\pL\pN/@%:=,~._+-]*)\s*$')`,fieldPath=".path",message="must be a URL, or hold only letters, digits and /@%:=,~._+-"
// +kubebuilder:validation:XValidation:rule=`!has(self.name) || self.?url.orValue("").size() == 0 || self.name.matches(r'^[\pL\pN@%:=,~._+-]*$')`,fieldPath=".name",message="must be a file name of letters, digits and @%:=,~._+-, such as Ubuntu-2404-noble-amd64-custom"
type Image struct {
	// path is a file in the rescue system, such as
	// /root/.oldroot/nfs/images/Ubuntu-2404-noble-amd64-base.tar.zst, or the URL of an archive. It is used unless
	// both url and name are set.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Path string `json:"path,omitempty"`

	// url is an https, http or ftp address that ends in .tar, .tar.gz, .tar.bz, .tar.bz2, .tar.xz, .tar.zst,
	// .tgz, .tbz or .txz, or oci://<registry>/<repository>:<tag> for an artifact with one layer.
	// +optional
	// +kubebuilder:validation:MaxLength=4096
	// +kubebuilder:validation:Pattern=`^[^\s]*$`
	URL string `json:"url,omitempty"`

	// name is the file name, without its ending, that the download gets. installimage reads the
	// distribution, version and architecture from it, as in Ubuntu-2404-noble-amd64-custom. Without url it is a note.
	// +optional
	// +kubebuilder:validation:MaxLength=200
	Name string `json:"name,omitempty"`

	// checksum is the archive's SHA-256 or SHA-512 in hex, with or without sha256: or sha512: before it.
	// No disk is written unless it matches. An http:// or ftp:// image must have one.
	// +optional
	// +kubebuilder:validation:MaxLength=135
	// +kubebuilder:validation:Pattern=`^(((sha|SHA)256:)?[0-9a-fA-F]{64}|((sha|SHA)512:)?[0-9a-fA-F]{128})$`
	Checksum string `json:"checksum,omitempty"`
}

// LayoutWord is a value in installimage's configuration, which a shell evaluates. White space around it is dropped.
// +kubebuilder:validation:MaxLength=255
// +kubebuilder:validation:Pattern=`^\s*[\pL\pN/@%:=,~._+-]+\s*$`
type LayoutWord string

// LayoutSize is a size in MiB, a number followed by M, G or T, or all for the rest.
// +kubebuilder:validation:MaxLength=16
// +kubebuilder:validation:Pattern=`^\s*([0-9]+([MGTmgt](iB)?)?|all)\s*$`
type LayoutSize string

// Partition is a partition on each of the hinted disks.
type Partition struct {
	// mount is a mount point, swap, lvm, or btrfs.<name>.
	Mount LayoutWord `json:"mount"`

	// fileSystem is ext2, ext3, ext4, xfs, btrfs, swap or esp. For lvm it is the volume group's name.
	FileSystem LayoutWord `json:"fileSystem"`

	// size is such as 512M, 20G or 1T. The last partition may have all.
	Size LayoutSize `json:"size"`
}

// LogicalVolume is a volume in an LVM volume group.
type LogicalVolume struct {
	// vg is the volume group.
	VG LayoutWord `json:"vg"`

	// name is the volume's name.
	Name LayoutWord `json:"name"`

	// mount is a mount point, or swap.
	Mount LayoutWord `json:"mount"`

	// filesystem is ext2, ext3, ext4, xfs, btrfs or swap.
	FileSystem LayoutWord `json:"filesystem"`

	// size is such as 20G. The group's last volume may have all.
	Size LayoutSize `json:"size"`
}

// Subvolume is a btrfs subvolume.
type Subvolume struct {
	// volume is the mount of its partition, such as btrfs.1.
	Volume LayoutWord `json:"volume"`

	// subvolume is its name, such as @home.
	Subvolume LayoutWord `json:"subvolume"`

	// mount is its mount point.
	Mount LayoutWord `json:"mount"`
}

// DataDiskAtRiskReason says that an install would destroy data on a disk that the root device hints do not name.
const DataDiskAtRiskReason = "DataDiskAtRisk"
