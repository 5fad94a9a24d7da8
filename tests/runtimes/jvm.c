/* A connector with a Java virtual machine, which can be made only once in a process and never unloads. */
#include <jni.h>

#include "../libraries/expect.h"

UNMOOR_CONNECTOR("jvm");
UNMOOR_ISOLATE();

static int work(void) {
    JavaVMOption options[] = {{"-Xmx64m", NULL}, {"-XX:-UsePerfData", NULL}};
    JavaVMInitArgs arguments = {JNI_VERSION_10, 2, options, JNI_FALSE};
    JavaVM *machine;
    JNIEnv *java;
    EXPECT(JNI_CreateJavaVM(&machine, (void **)&java, &arguments) == JNI_OK);

    jclass integer = (*java)->FindClass(java, "java/lang/Integer");
    jmethodID parse = (*java)->GetStaticMethodID(java, integer, "parseInt", "(Ljava/lang/String;)I");
    EXPECT((*java)->CallStaticIntMethod(java, integer, parse, (*java)->NewStringUTF(java, "42")) == 42);
    (*java)->CallStaticIntMethod(java, integer, parse, NULL);
    EXPECT((*java)->ExceptionCheck(java));
    (*java)->ExceptionClear(java);

    /* A collection stops every thread, and the machine opens another of its libraries for the checksum. */
    jclass system = (*java)->FindClass(java, "java/lang/System");
    (*java)->CallStaticVoidMethod(java, system, (*java)->GetStaticMethodID(java, system, "gc", "()V"));
    jclass checksum = (*java)->FindClass(java, "java/util/zip/CRC32");
    EXPECT(checksum);
    jobject sum = (*java)->NewObject(java, checksum, (*java)->GetMethodID(java, checksum, "<init>", "()V"));
    (*java)->CallVoidMethod(java, sum, (*java)->GetMethodID(java, checksum, "update", "(I)V"), 'a');
    EXPECT((*java)->CallLongMethod(java, sum, (*java)->GetMethodID(java, checksum, "getValue", "()J")) == 0xe8b7be43);
    return 0;
}

UNMOOR_EXERCISE(work);
