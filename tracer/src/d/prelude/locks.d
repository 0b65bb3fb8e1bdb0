/* The kernel's mutexes and reader-writer semaphores. Their owners' low bits are flags. */

inline __task_t mutex_owner__1[struct mutex *mutex] = (__task_t)(mutex->owner.counter & ~7);
inline int mutex_owned__1[struct mutex *mutex] = mutex_owner(mutex) == __task;
inline int mutex_type_adaptive__1[struct mutex *mutex] = (mutex_owner(mutex), 1);
inline int mutex_type_spin__1[struct mutex *mutex] = !mutex_type_adaptive(mutex);

/* The count has a bit for a writer, one for waiters, and from bit 8 on the number of readers. */
inline int rw_read_held__1[struct rw_semaphore *lock] = !(lock->count.counter & 1) && lock->count.counter >> 8 > 0;
inline int rw_write_held__1[struct rw_semaphore *lock] = lock->count.counter & 1 && (__task_t)(lock->owner.counter & ~7) == __task;
inline int rw_iswriter__1[struct rw_semaphore *lock] = lock->count.counter & 1 || lock->count.counter & 2 && rw_read_held(lock);
