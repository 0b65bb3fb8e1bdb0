/* A request is of many merged ones, of which those within so many bytes are done. */
static int64_t __bytes_left;
inline struct bio *__if_done[struct bio *bio] = bio && (__bytes_left -= bio->bi_iter.bi_size) >= 0 ? bio : (struct bio *)0;
inline struct bio *__next_bio = __if_done[__round ? ((struct bio *)__item)->bi_next :
	(__bytes_left = (uint32_t)__context(2), ((struct request *)__context(0))->bio)];

/* The second word of a folio's later page is odd, and has the first one's address or a mask that gives it. */
inline struct page *__head_by[uintptr_t page, uint64_t word] =
	(struct page *)(!(word & 1) ? page : word >> 32 == 0xffffffff ? page & word : word - 1);
inline struct page *__head_of[struct page *page] = __head_by[page, ((uint64_t *)page)[1]];
inline struct page *__first_page[struct bio *bio] = __head_of[bio->bi_io_vec->bv_page];

/* The file whose cached pages a request is for. The low bits mark a page that is no file's. */
inline uintptr_t __alias_in[struct address_space *pages] = (uintptr_t)pages & 3 ? 0UL : (uintptr_t)pages->host->i_dentry.first;
inline struct dentry *__entry_at[uintptr_t alias] = (struct dentry *)(!alias ? 0UL :
	alias - (__has("dentry.d_u") ? offsetof(struct dentry, d_u) : offsetof(struct dentry, d_alias)));
inline struct dentry *__entry_of[struct bio *bio] = __quietly(__entry_at[__alias_in[__first_page[bio]->mapping]]);

/* A page that is swapped in has no owner yet, and one that is swapped out is in the swap cache. */
enum { __DIRECT, __CACHED, __SWAPPED };
inline int __has_flags[struct page *page, uint64_t flags] = (*(uint64_t *)page & flags) == flags;
inline int __memory_in[struct page *page] = !page ? __DIRECT :
	__has_flags[page, 1L << __enumerator("PG_swapbacked") | 1L << __enumerator("PG_locked")] && !page->mapping ||
	__has_flags[page, 1L << __enumerator("PG_swapbacked") | 1L << __enumerator("PG_writeback")] ? __SWAPPED :
	page->mapping && !((uintptr_t)page->mapping & 3) && !__has_flags[page, 1L << __enumerator("PG_swapbacked")] ? __CACHED : __DIRECT;
inline int __memory_of[struct bio *bio] = __quietly(__memory_in[__first_page[bio]]);

/* A request belongs to no mount, so its file is named through the oldest one of its file system. */
inline struct mount *__oldest_mount[struct super_block *system] = __has("mount.mnt_next_for_sb") ?
	(__mount = system->s_mounts, __repeat(4096, __mount->mnt_next_for_sb && (__mount = __mount->mnt_next_for_sb)), __mount) :
	(struct mount *)(system->s_mounts.next == &system->s_mounts ? 0UL : (uintptr_t)system->s_mounts.next - offsetof(struct mount, mnt_instance));
inline struct vfsmount *__visible_part[struct mount *mount] = mount ? &mount->mnt : (struct vfsmount *)0;
inline struct vfsmount *__mount_of[struct dentry *entry] =
	entry ? __quietly(__visible_part[__oldest_mount[entry->d_sb]]) : (struct vfsmount *)0;
inline string __mount_point[struct vfsmount *mount] = mount ? __path[mount, mount->mnt_root] : "<none>";

translator fileinfo_t <struct dentry *entry> {
	fi_name = __name_of[entry];
	fi_dirname = __path[__mount_of[entry], __quietly(entry->d_parent)];
	fi_pathname = __path[__mount_of[entry], entry];
	fi_fs = __system_of[entry];
	fi_mount = __mount_point[__mount_of[entry]];
	fi_offset = -1;
};

typedef struct bufinfo {
	int b_flags, b_error;
	size_t b_bcount, b_bufsize;
	caddr_t b_addr;
	uint64_t b_blkno, b_lblkno;
	dev_t b_edev;
} bufinfo_t;

/* The flags beside the direction take several reads, so only a script that names them gets them. */
inline int __is_async[uint32_t flags] = flags & 0xff ? !(flags >> __REQ_SYNC & 1) : flags >> __REQ_RAHEAD & 1;
inline int __flags_of[struct bio *bio] = (bio->bi_opf & 0xff ? B_WRITE : B_READ) |
	(__is_mentioned("B_ASYNC") ? __is_async[bio->bi_opf] * B_ASYNC : 0) |
	(__is_mentioned("B_PHYS") ? (__memory_of[bio] == __DIRECT) * B_PHYS : 0) |
	(__is_mentioned("B_PAGEIO") ? (__memory_of[bio] != __DIRECT) * B_PAGEIO : 0);

translator bufinfo_t <struct bio *bio> {
	b_flags = __flags_of[bio];
	b_error = bio->bi_status ? EIO : 0;
	b_bcount = bio->bi_iter.bi_size;
	b_bufsize = bio->bi_iter.bi_size;
	/* Scripts match a request's end to its start by this. */
	b_addr = (caddr_t)bio;
	b_blkno = bio->bi_iter.bi_sector;
	b_lblkno = bio->bi_iter.bi_sector;
	b_edev = bio->bi_bdev->bd_dev;
};

/* A thread's latest request is copied, as it is freed before the thread has woken up. */
struct __request { struct bio *bio; struct dentry *entry; struct block_device *device; uint64_t block, bytes, flags; };
self struct __request __latest;
self int __awaits_latest;
int __is_under_way[struct bio *];

translator bufinfo_t <struct __request *address> {
	b_flags = self->__latest.flags;
	b_bcount = self->__latest.bytes;
	b_bufsize = self->__latest.bytes;
	b_addr = (caddr_t)address;
	b_blkno = self->__latest.block;
	b_lblkno = self->__latest.block;
	b_edev = self->__latest.device->bd_dev;
};

typedef struct devinfo {
	int dev_major, dev_minor, dev_instance;
	string dev_name, dev_statname, dev_pathname;
} devinfo_t;

inline int getmajor__1[dev_t device] = device >> 20 & 0xfff;
inline int getminor__1[dev_t device] = device & 0xfffff;

translator devinfo_t <struct block_device *device> {
	dev_major = getmajor(device->bd_dev);
	dev_minor = getminor(device->bd_dev);
	dev_instance = device->bd_disk->first_minor;
	dev_name = device->bd_disk->disk_name;
	dev_statname = device->bd_disk->disk_name;
	dev_pathname = strjoin("/dev/", device->bd_disk->disk_name);
};
