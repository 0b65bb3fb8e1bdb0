/* A request is of many merged ones, of which those within so many bytes are done. */
static int64_t __bytes_left;
inline struct bio *__if_done[struct bio *bio] = bio && (__bytes_left -= bio->bi_iter.bi_size) >= 0 ? bio : (struct bio *)0;
inline struct bio *__next_bio = __if_done[__round ? ((struct bio *)__item)->bi_next :
	(__bytes_left = (uint32_t)__context(2), ((struct request *)__context(0))->bio)];

/* The file whose cached pages a request is for. The low bits mark a page that is no file's. */
inline uintptr_t __alias_in[struct address_space *pages] = (uintptr_t)pages & 3 ? 0UL : (uintptr_t)pages->host->i_dentry.first;
inline struct dentry *__entry_at[uintptr_t alias] = (struct dentry *)(!alias ? 0UL :
	alias - (__has("dentry.d_u") ? offsetof(struct dentry, d_u) : offsetof(struct dentry, d_alias)));
inline struct dentry *__entry_of[struct bio *bio] = __quietly(__entry_at[__alias_in[bio->bi_io_vec->bv_page->mapping]]);

translator fileinfo_t <struct bio *bio> {
	fi_name = __name_of[__entry_of[bio]];
	fi_dirname = __path[0, __quietly(__entry_of[bio]->d_parent)];
	fi_pathname = __path[0, __entry_of[bio]];
	fi_fs = __system_of[__entry_of[bio]];
	fi_mount = "<unknown>";
	fi_offset = -1;
};

typedef struct bufinfo {
	int b_flags, b_error;
	size_t b_bcount, b_bufsize;
	caddr_t b_addr;
	uint64_t b_blkno, b_lblkno;
	dev_t b_edev;
} bufinfo_t;

translator bufinfo_t <struct bio *bio> {
	b_flags = bio->bi_opf & 0xff ? B_WRITE : B_READ;
	b_error = bio->bi_status ? EIO : 0;
	b_bcount = bio->bi_iter.bi_size;
	b_bufsize = bio->bi_iter.bi_size;
	/* Scripts match a request's end to its start by this. */
	b_addr = (caddr_t)bio;
	b_blkno = bio->bi_iter.bi_sector;
	b_lblkno = bio->bi_iter.bi_sector;
	b_edev = bio->bi_bdev->bd_dev;
};

typedef struct devinfo {
	int dev_major, dev_minor, dev_instance;
	string dev_name, dev_statname, dev_pathname;
} devinfo_t;

inline int getmajor__1[dev_t device] = device >> 20 & 0xfff;
inline int getminor__1[dev_t device] = device & 0xfffff;

translator devinfo_t <struct bio *bio> {
	dev_major = getmajor(bio->bi_bdev->bd_dev);
	dev_minor = getminor(bio->bi_bdev->bd_dev);
	dev_instance = bio->bi_bdev->bd_disk->first_minor;
	dev_name = bio->bi_bdev->bd_disk->disk_name;
	dev_statname = bio->bi_bdev->bd_disk->disk_name;
	dev_pathname = strjoin("/dev/", bio->bi_bdev->bd_disk->disk_name);
};
