import io.netty.buffer.ByteBuf;
import io.netty.buffer.PooledByteBufAllocator;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.embedded.EmbeddedChannel;
import io.netty.util.ResourceLeakDetector;

/** Passes pooled direct buffers to a Netty handler that adds up their lengths. */
public class NettyFrames {
    static final boolean MENDED = "1".equals(System.getenv("MENDED"));
    static final byte[] PAYLOAD = new byte[1400];

    static class Meter extends ChannelInboundHandlerAdapter {
        long bytes;

        @Override
        public void channelRead(ChannelHandlerContext context, Object message) {
            ByteBuf frame = (ByteBuf) message;
            bytes += frame.readableBytes();
            if (MENDED) frame.release();
        }
    }

    static void receiveFrame(EmbeddedChannel channel, long number) {
        ByteBuf frame = PooledByteBufAllocator.DEFAULT.directBuffer(Long.BYTES + PAYLOAD.length);
        channel.writeInbound(frame.writeLong(number).writeBytes(PAYLOAD));
    }

    public static void main(String[] args) throws Exception {
        ResourceLeakDetector.setLevel(ResourceLeakDetector.Level.DISABLED);
        EmbeddedChannel channel = new EmbeddedChannel(new Meter());
        for (long n = 1; ; n++) {
            receiveFrame(channel, n);
            if (n == 600) System.out.println("ready");
            Thread.sleep(2);
        }
    }
}
