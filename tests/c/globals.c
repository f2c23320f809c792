/* An agent that keeps 45 arrays of 100,000 bytes by global references alone, as a leaking library does. */
#include <jni.h>

JNIEXPORT jint JNICALL Agent_OnAttach(JavaVM *vm, char *options, void *reserved) {
    JNIEnv *env;
    if ((*vm)->GetEnv(vm, (void **)&env, JNI_VERSION_1_8) != JNI_OK) return 1;
    for (int count = 0; count < 45; count++) {
        jobject array = (*env)->NewByteArray(env, 100000);
        (*env)->NewGlobalRef(env, array);
        (*env)->DeleteLocalRef(env, array);
    }
    return 0;
}
