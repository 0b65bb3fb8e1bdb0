/* Files. */

/* A path is written backwards. Without a mount, it is the path within its file system. */
static struct dentry *__step;
static struct mount *__mount;
inline int __prepend[uint64_t name, int length] =
	__at > length && (__at -= length, __copy(__text[__at], length, name, 0), __text[--__at] = '/');
inline int __climb = __step == __mount->mnt.mnt_root ?
	__mount->mnt_parent != __mount && (__step = __mount->mnt_mountpoint, __mount = __mount->mnt_parent) :
	__step != __step->d_parent && __prepend[__step->d_name.name, __step->d_name.len] && (__step = __step->d_parent);
inline string __path[struct vfsmount *mount, struct dentry *entry] = __quietly((
	__mount = mount ? (struct mount *)((uintptr_t)mount - offsetof(struct mount, mnt)) : (struct mount *)0,
	__step = entry,
	__text[__at = 1023] = 0,
	__repeat(512, __climb),
	__at < 1023 ? stringof(&__text[__at]) : entry && entry == mount->mnt_root ? "/" : "<none>"));

inline string __path_of[struct path *path] = __path[path->mnt, path->dentry];
inline string d_path__1[struct path *path] = __path_of[path];
inline string cwd = __task->fs ? __path_of[&__task->fs->pwd] : "<none>";
inline string root = __task->fs ? __path_of[&__task->fs->root] : "<none>";
inline string __name_of[struct dentry *entry] = entry ? stringof(entry->d_name.name) : "<none>";
inline string __system_of[struct dentry *entry] = entry ? stringof(entry->d_sb->s_type->name) : "<none>";

typedef struct fileinfo {
	string fi_name, fi_dirname, fi_pathname, fi_fs, fi_mount;
	offset_t fi_offset;
	int fi_oflags;
} fileinfo_t;

translator fileinfo_t <struct file *file> {
	fi_name = __name_of[__quietly(file->f_path.dentry)];
	fi_dirname = file ? __path[file->f_path.mnt, file->f_path.dentry->d_parent] : "<none>";
	fi_pathname = file ? __path_of[&file->f_path] : "<none>";
	fi_fs = __system_of[__quietly(file->f_path.dentry)];
	fi_mount = file ? __path[file->f_path.mnt, file->f_path.mnt->mnt_root] : "<none>";
	fi_offset = __quietly(file->f_pos);
	fi_oflags = __quietly(file->f_flags);
};

inline struct file *__file_in[struct fdtable *table, uint32_t fd] = fd < table->max_fds ? table->fd[fd] : (struct file *)0;
inline struct file *getf__1[int fd] = __task->files ? __file_in[__task->files->fdt, fd] : (struct file *)0;
inline fileinfo_t fds[int fd] = xlate<fileinfo_t>(getf(fd));
