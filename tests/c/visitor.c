/* Native code whose thread joins the JVM and leaves it, again and again. */
#include <jni.h>
#include <pthread.h>

static void *visit(void *given) {
    JavaVM *vm = given;
    for (int count = 0; count < 20000; count++) {
        void *env;
        if ((*vm)->AttachCurrentThread(vm, &env, NULL) == JNI_OK) (*vm)->DetachCurrentThread(vm);
    }
    return NULL;
}

JNIEXPORT jint JNICALL Agent_OnAttach(JavaVM *vm, char *options, void *reserved) {
    (void)options, (void)reserved;
    pthread_t thread;
    return pthread_create(&thread, NULL, visit, vm) || pthread_join(thread, NULL);
}
